#!/bin/bash
# Saves the state just before the shell exits, and leaves $? alone. The EXIT trap cannot be relied
# on for that: the command may have replaced it, and it sees a function's locals.
# shellcheck disable=SC2154

__sandboxd_status=$?;
if [[ ${BASHPID-} != "$$" || -z ${__sandboxd_save-} ]]; then
    \builtin :;
elif [[ ${FUNCNAME[*]-exit} == exit ]]; then
    \builtin eval "$__sandboxd_save" >&-;
else
    # Too many arguments make bash leave every function, which uncovers the global variables. That
    # happens in a subshell, since the command's own trap may need the locals.
    ( \builtin trap -- "$__sandboxd_trap" EXIT; \builtin shift 1 1; ) || \builtin :;
    __sandboxd_save=;
fi;
\builtin eval "$__sandboxd_set_status";
