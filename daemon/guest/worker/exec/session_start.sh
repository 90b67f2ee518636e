#!/bin/bash
# Runs after the start-up files, and before session_save.sh takes a session's first state. The
# argument is the workdir, descriptor 7 takes the state, and 8 is the guest's program.

SANDBOXD_PATH=$(/proc/self/fd/8 path) && PATH=$SANDBOXD_PATH;
\builtin cd -- "$1" || \builtin :;
\builtin unset SANDBOXD_PATH OLDPWD;
\command exec 42>&7;
