#!/bin/bash
# Stands in for the command when a session is given `argv`. The state is saved first, so that the
# call's `cwd` and `env` last. Descriptor 8 is the guest's program, which becomes the arguments.

\builtin eval "${__sandboxd_save-}" >&- 2>&-;
\builtin trap - XFSZ;
\builtin exec /proc/self/fd/8 run "$@";
