/*
 * A session's state, as session_save.sh writes it and PID 1 keeps it, and the fields that make a
 * WORKER_EXEC part of a session.
 */
#pragma once

#include "daemon/guest/ipc/worker_request.h"

/* Bytes: the state that the command starts from. */
#define SESSION_STATE WORKER_FIELD(32)
/* Bytes: a message of VARIABLEs that override it. A bare name goes back to its default, if any. */
#define SESSION_CHANGES WORKER_FIELD(33)
/* The exit status of the command before. */
#define SESSION_STATUS WORKER_FIELD(34)

/* These point into the state. */
struct session_state {
    const char *folder;       /* what `pwd` printed, with its newline */
    const char *declarations; /* what `declare -p` printed */
    const char *lent;         /* see session_loans.h */
    const char *definitions;  /* a script: options, umask, aliases, directory stack and functions */
};

/* False unless the shell wrote all of it. */
bool session_state_parse(struct bytes text, struct session_state *state);
