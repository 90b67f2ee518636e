/*
 * Waits for the end of each process that a caller has spawned, to make its `command` event. The
 * guest keeps a note on each, from which the next daemon takes the wait up again.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/sandbox/command_record.h"

/* Adds the note to the request that spawns it. */
void spawned_put_note(struct buffer *request, const struct command_record *record);

/* While the sandbox is ready: waits for the process of that name. Takes what `record` holds. */
void spawned_watch(struct sandbox *sandbox, const char *name, struct command_record *record);

/* The rest is for the files of this folder. */

/* Part of a sandbox. It starts as zeros. */
struct spawned {
    LIST_HEAD(, spawned_process) processes;
    bool has_unknown;       /* an earlier daemon may have spawned some */
    struct stream *listing; /* of those */
};

/* The sandbox has become ready, perhaps on a new channel: asks its guest again. */
void spawned_attach(struct sandbox *sandbox);

/* Its processes have been ended from outside. `why` is as for command_record_fail(). */
void spawned_end_all(struct sandbox *sandbox, enum error_kind why);

/* Stops waiting, and makes no event. */
void spawned_clear(struct spawned *spawned);
