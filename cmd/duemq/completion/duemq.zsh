#compdef duemq

_duemq() {
	local -a offers=(${(f)"$(COMP_LINE="${words[1,CURRENT-1]} $PREFIX" command duemq complete)"})
	compset -P '-*='
	compadd -a offers || _files
}

# This file is either sourced, or loaded from fpath at the first completion.
if [[ $funcstack[1] == _duemq ]]; then
	_duemq
else
	compdef _duemq duemq
fi
