/*
 * Brings the state directory's changes to the disk, on a thread. Changes that come while it waits
 * for the disk form the next group.
 */
#pragma once

#include <event2/event.h>

#include "daemon/base/job.h"

struct syncer;

/* Borrows `directory`. `synced` is told of each path whose latest change is on the disk. */
struct syncer *syncer_new(struct event_base *base, const char *directory,
                          void (*synced)(void *context, const char *path), void *context);

/* Waits for the disk to take what is left. Every wait must have ended. Accepts NULL. */
void syncer_free(struct syncer *syncer);

/* Notes that a file in a folder of the directory was written, renamed or removed. */
void syncer_add(struct syncer *syncer, const char *folder, const char *file);

/* Calls back once every change that was noted until now is on the disk, or has failed to be. */
struct job *syncer_wait(struct syncer *syncer, job_done_fn *done, void *context);

/* Blocks until a file, or a folder's list of names, is on the disk. Returns 0 or an errno. */
int syncer_sync_now(const char *path);
