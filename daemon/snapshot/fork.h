/*
 * One fork. It stages the copies, has the source's guest save its changes, and passes those on to
 * all of them as they come. The source stands still only while they flow.
 */
#pragma once

#include "daemon/snapshot/copies.h"
#include "daemon/snapshot/queue.h"

struct fork;

/* All of it is borrowed until fork_free(), and the caller must have a hold on `source`. */
struct fork_spec {
    struct event_base *base;
    struct pool *pool;
    struct snapshot_queue *commits;
    struct sandbox *source;
    const struct caller *owner; /* the source's, as far trusted as this call is */
    const json_t *task_ids;
    const char *profile;
    const struct settings *settings;
    const json_t *paths; /* NULL is everything */
    const json_t *exclude;
    bool queue;
};

/* Without an error, the copies are ready, and last only after copies_keep(). It may free the fork.
 */
typedef void fork_done_fn(void *context, const struct error *error, struct copies *copies,
                          uint64_t size);

struct error *fork_start(const struct fork_spec *spec, fork_done_fn *done, void *context,
                         struct fork **made) MUST_USE;

/* Cancels what has not finished. Accepts NULL. */
void fork_free(struct fork *fork);
