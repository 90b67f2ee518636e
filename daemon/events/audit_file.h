/* The audit log's system calls, which may block. */
#pragma once

#include "daemon/base/blocking_job.h"

/* Opens the file for appending, for its owner alone. Returns -1 with errno if it cannot. */
int audit_file_open(const char *path);

/*
 * {path, fd, stale, text} -> {fd, written, errno}
 *
 * Closes `stale`, and appends `text` to `fd`, or if that is -1 to `path`, opened anew. Where it
 * fails, it takes back the start of a line if it can.
 */
blocking_work_fn audit_file_append;
