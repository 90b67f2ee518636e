/* The text that bash is given in a session. The caller frees each string. */
#pragma once

#include "daemon/guest/ipc/session_state.h"

/* The descriptors that the scripts name, besides those in login.h. */
#define SESSION_SCRIPT_FD 6
#define SESSION_ANSWER_FD 7

/* For bash's -c: takes a session's first state. session_start.sh names its arguments. */
char *session_script_start(void);

/* For bash's -c: runs what session_script_restore() describes. */
char *session_script_run(void);

/* Appends the script that sets up `state`, and the request's changes and command. */
void session_script_restore(struct buffer *script, const struct session_state *state,
                            struct bytes request, bool saves);

/* Leaves in an environment only what that script cannot set. */
void session_script_filter_variables(char **variables);
