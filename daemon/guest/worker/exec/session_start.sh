#!/bin/bash
# Runs after the start-up files, and before session_save.sh takes a session's first state. The
# arguments are the workdir and the defaults that were lent. Descriptor 7 takes the state, and 8 is
# the guest's program.
# shellcheck disable=SC2139

SANDBOXD_PATH=$(/proc/self/fd/8 path) && PATH=$SANDBOXD_PATH;
\builtin cd -- "$1" || \builtin :;
\builtin unset SANDBOXD_PATH OLDPWD;
__sandboxd_lent=$2;

# An alias such as rm='rm -i' is meant for a person: here it would make `rm` do nothing.
\builtin shopt -s expand_aliases;
for __sandboxd_name in "${!BASH_ALIASES[@]}"; do
    __sandboxd_text=${BASH_ALIASES[$__sandboxd_name]};
    \builtin unalias -- "$__sandboxd_name";
    \builtin type -t -- "$__sandboxd_name" || \builtin alias -- "$__sandboxd_name=$__sandboxd_text";
done;

# See session_exit.sh. The fallback serves a shell that is given this by `declare -f`.
\builtin declare -F exit || function exit {
    { \builtin eval "${__sandboxd_exit-(\\builtin exit $?)}" && \builtin :; } 2>&-;
    \builtin exit "$@";
};

# Only this shell is a login shell, and options that differ from a new one's take time to restore.
__sandboxd_options=${BASHOPTS/:login_shell/};
\command exec 42>&7;
