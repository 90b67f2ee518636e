/*
 * Copies every event to a file, as a line of JSON. It reads the history as any client does, and a
 * thread does the writing, so a disk that is slow or full only makes it fall behind. Events that
 * the history drops meanwhile are counted, in the file and in the daemon's log.
 */
#pragma once

#include "daemon/events/history.h"

struct audit_log;

/* `path` is NULL while there is to be no file. `history` must outlive the log. */
struct error *audit_log_open(struct event_base *base, struct history *history, const char *path,
                             struct audit_log **opened) MUST_USE;

/* Goes on in the file that `path` names now, or in none. A failure is logged, and tried again. */
void audit_log_reopen(struct audit_log *log, const char *path);

/* Calls back from the loop when all is written, or the file has refused it. It may never. */
void audit_log_flush(struct audit_log *log, void (*flushed)(void *context), void *context);

/* Says in the daemon's log how many events were not written. Accepts NULL. */
void audit_log_free(struct audit_log *log);
