/*
 * A session's state, as worker/session_save.sh writes it and PID 1 keeps it, and the fields that
 * make an ORDER_EXEC part of a session.
 */
#pragma once

#include "daemon/guest/ipc/worker_request.h"

/* Bytes: the state that the command starts from. */
#define SESSION_STATE ORDER_FIELD(32)
/* Bytes: a message of VARIABLEs that override it. A bare name is reset to the order's, or unset. */
#define SESSION_CHANGES ORDER_FIELD(33)

/* These point into the state. */
struct session_state {
    const char *folder;       /* what `pwd` printed, with its newline */
    const char *declarations; /* what `declare -p` printed */
    const char *definitions;  /* a script: the functions and the directory stack */
};

/* False unless the shell wrote all of it. */
bool session_state_parse(struct bytes text, struct session_state *state);
