/* A worker's part in a session. */
#pragma once

#include "daemon/guest/ipc/work.h"

/* WORKER_SESSION. */
work_fn session_shell_start;

/* These two serve an WORKER_EXEC that has a SESSION_STATE. */

/* Returns the session's folder, for the caller to free, or NULL with a failure in the reply. */
char *session_shell_enter_folder(struct work *work);

/* Returns the file for SESSION_SCRIPT_FD, or -1 with errno. */
int session_shell_open_script(const struct work *work);
