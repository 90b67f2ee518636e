#!/bin/bash
# Writes the shell's state to descriptor 42, once, as four parts between NULs. It starts
# no process, and must work whatever options, traps and functions the command has left.

__sandboxd_save=;
\builtin trap - DEBUG ERR;
\builtin trap '' XFSZ;
\builtin set +euvx;
\builtin unset -v BASH_EXECUTION_STRING __sandboxd_trap;
{
    \builtin printf '\0';
    # After `cd ..` from a removed folder, bash knows no absolute path.
    [[ $PWD != .* ]] || \builtin cd -P /proc/self/cwd || \builtin :;
    \builtin pwd || \builtin printf '%s\n' "$PWD";
    \builtin printf '\0' &&
    \builtin declare -p &&
    \builtin printf '\0%s\0__sandboxd_options=%s\n' "${__sandboxd_lent-}" "${__sandboxd_options-$BASHOPTS}" &&
    \builtin umask -p &&
    \builtin alias -p &&
    for ((__sandboxd_index = ${#DIRSTACK[@]} - 1; __sandboxd_index > 0; __sandboxd_index--)); do
        \builtin printf 'pushd -n -- %q\n' "${DIRSTACK[__sandboxd_index]}";
    done &&
    \builtin declare -f &&
    \builtin printf '\0';
} >&42;
