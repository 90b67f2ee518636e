#!/bin/bash
# What bash runs for a command in a session. Like the other session_*.sh, it is joined into one
# line, without its comments: that way the command's lines are counted from 1.
#
# Descriptor 6 is a script that sets the session's variables, the command as
# BASH_EXECUTION_STRING, and those named __sandboxd_*. Descriptor 7 takes the next state.
# shellcheck disable=SC2154,SC2016,SC2089,SC2090

# shellcheck source=/dev/null
. /proc/self/fd/6 2>&-;

# bash has no way to ask for close-on-exec, but sets it on the copy that it keeps of a redirected
# descriptor, and puts that copy above the redirection's source. So within the braces the file for
# the next state is 42 alone, which no program inherits.
exec 6<&- 40>&7 41>&7 7>&-;
{
    exec 40>&- 41>&-;
    # By the time that this runs, `exit` may have undone the redirection. Within a function,
    # where alone `local` succeeds, nothing is saved: its locals would pass for the session's own.
    __sandboxd_trap='{ { \builtin :; } >&42 || \command exec 42>&41; \builtin local >/dev/null || \builtin eval "${__sandboxd_save-}"; } >&- 2>&-';
    trap '{ \builtin eval "${__sandboxd_save:+$__sandboxd_trap}"; } 2>&-' EXIT;
    # For `set -e`, where the command has an EXIT trap of its own. Saving turns that option off.
    # Within a function, bash 5.2 would then complain as it exits.
    trap '{ [[ $- != *e* || -n ${FUNCNAME-} ]] || { \builtin eval "${__sandboxd_exit-}" || \builtin :; \builtin set -e; }; } 2>&-' ERR;

    # A function may have been defined with extended patterns, and does not parse without them.
    # Aliases take effect only with the options, so no function has them expanded twice.
    shopt -s extglob;
    eval "$__sandboxd_definitions" >&- 2>&-;
    builtin shopt -u extglob;
    builtin shopt -s expand_aliases;
    [[ $BASHOPTS == "$__sandboxd_options" ]] ||
        builtin eval "\builtin shopt -u ${BASHOPTS//:/ }; \builtin shopt -s ${__sandboxd_options//:/ }" >&- 2>&-;
    builtin unset __sandboxd_definitions __sandboxd_options;

    ((__sandboxd_status == 0)) || builtin eval "$__sandboxd_set_status" && builtin :;
    builtin eval -- "$BASH_EXECUTION_STRING";

    # The command may have replaced the trap. In POSIX mode no function can stand in for `unset`.
    {
        __sandboxd_status=$? POSIXLY_CORRECT=y;
        unset -f builtin;
        unset -v POSIXLY_CORRECT;
        builtin eval "${__sandboxd_save-}";
    } >&- 2>&-;
    builtin exit "$__sandboxd_status";
} 41>&40
