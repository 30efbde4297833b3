#compdef evenkeel
source <(evenkeel completion zsh)
_evenkeel "$@"
