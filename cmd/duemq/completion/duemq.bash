# Completion of duemq for bash.
complete -o default -C 'duemq complete' duemq
