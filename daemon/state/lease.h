/* A task's claim on a sandbox: who asked for what, and when. */
#pragma once

#include "daemon/policy/caller.h"
#include "daemon/state/container_info.h"

struct lease {
    const struct caller *owner;
    char *task_id;
    char *profile;
    const struct settings *settings; /* as asked for: the container settles what these leave open */
    json_t *warnings;                /* sentences about what was asked for, or NULL */
    double created_at;
    double renewed_at;  /* when its `ttl` last started anew, or 0 */
    char *parent;       /* the task that it was forked from, or NULL */
    json_t *snapshot;   /* from snapshot_to_start(), if it starts from one; else NULL */
    bool skips_archive; /* that snapshot's, until it is first ready: its files come from a fork */
    char *batch;        /* see store_begin_batch(); or NULL */

    /* Set before its container is parked, and cleared after: a restart finishes the job. */
    enum parking parking;
    double parked_at;
};

/*
 * Seconds until the lease expires, if the sandbox is not used after `last_used_at`; INFINITY for
 * never. Once none are left, `*why` completes "the task ...", and the caller frees it.
 */
double lease_time_left(const struct lease *lease, double last_used_at, double now, char **why);

/* When its `ttl` runs out. INFINITY if it has none, or is parked. */
double lease_ttl_end(const struct lease *lease);

/* The earlier of that and the end of its `max_lifetime`. */
double lease_deadline(const struct lease *lease);

/* The key of the snapshot that it starts from, or NULL. */
const char *lease_snapshot_key(const struct lease *lease);

/* A new lease for another task, with no time and no batch. */
struct lease lease_like(const struct lease *model, const char *task_id);

/* "paused" or "stopped", as records, states and events spell them; NULL for PARKING_NONE. */
const char *lease_parking_name(enum parking parking);

/* Frees what a lease holds, and leaves it empty. */
void lease_clear(struct lease *lease);
