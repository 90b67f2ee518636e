# shellcheck shell=bash
# Completion for sandboxctl. Commands and options are read from its help, so they cannot differ.

# Offers each line of input that starts with $1. Task ids are anybody's text, and are not expanded.
_sandboxctl_offer() {
    local line
    while IFS= read -r line; do
        [[ $line != "$1"* ]] || COMPREPLY+=("$(printf %q "$line")")
    done
}

_sandboxctl() {
    local program=$1 word=$2 command='' socket=() operands=0 help index
    COMPREPLY=()
    help=$("$program" --help 2>/dev/null) || return

    for ((index = 1; index < COMP_CWORD; index++)); do
        local each=${COMP_WORDS[index]}
        if [[ $each == -- ]]; then
            return
        elif [[ $each == -* ]]; then
            # An option with a value. bash makes a word of the = in --name=value.
            [[ $help =~ \ "$each"(,\ --[a-z-]+)?\ [A-Z[] ]] || continue
            [[ ${COMP_WORDS[++index]-} != = ]] || ((index++))
            ((index < COMP_CWORD)) || return
            [[ $each != --socket ]] || socket=(--socket "${COMP_WORDS[index]}")
        elif [[ $command ]]; then
            ((++operands))
        else
            command=$each
            help=$("$program" "$command" --help 2>/dev/null) || return
        fi
    done

    if [[ $word == -* ]]; then
        _sandboxctl_offer "$word" < <(sed -En 's/^  (-.,|   ) (--[a-z-]+).*/\2/p' <<<"$help")
    elif [[ ! $command ]]; then
        _sandboxctl_offer "$word" < <(sed -En 's/^  ([a-z][a-z-]*) .*/\1/p' <<<"$help")
    elif [[ $command == cleanup || ($operands == 0 && $help == "Usage: sandboxctl $command TASK"*) ]]
    then
        _sandboxctl_offer "$word" < <("$program" "${socket[@]}" list --quiet 2>/dev/null)
    fi
}

complete -o default -F _sandboxctl sandboxctl
