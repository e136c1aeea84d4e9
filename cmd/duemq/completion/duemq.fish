# Completion of duemq for fish.
function __duemq_offers
    set --local line (commandline --current-process --cut-at-cursor)
    set --local flag (commandline --current-token --cut-at-cursor | string match --regex -- '^-.*=')
    COMP_LINE="$line" command duemq complete | string replace --filter --regex -- '^(?=.)' "$flag"
end

complete --command duemq --condition '__duemq_offers >/dev/null' --no-files --arguments '(__duemq_offers)'
