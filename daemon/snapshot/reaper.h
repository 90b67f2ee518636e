/*
 * Removes the images and archives of snapshots that were deleted, replaced or never finished. It
 * keeps trying while sandboxes or later snapshots still rest on one.
 */
#pragma once

#include "daemon/sandbox/pool.h"

struct snapshot_reaper;

/* `pool` must outlive it. */
struct snapshot_reaper *snapshot_reaper_new(struct event_base *base, struct pool *pool);

/* What is left stays marked in the state directory, for the next start. Accepts NULL. */
void snapshot_reaper_free(struct snapshot_reaper *reaper);

/* For a key that the store has as unwanted. `may_come` says that a commit may still be running. */
void snapshot_reaper_add(struct snapshot_reaper *reaper, const char *key, bool may_come);
