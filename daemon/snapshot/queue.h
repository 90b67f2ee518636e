/*
 * The snapshots that are being taken: one at a time of each sandbox, and a few commits in all.
 *
 * The queue owns each request. A commit cannot be interrupted, so a cancelled request lasts until
 * the engine has finished: meanwhile the frozen guest must not be taken for a dead one.
 */
#pragma once

#include "daemon/snapshot/catalog.h"

struct snapshot_queue;
struct snapshot_request;

typedef void snapshot_done_fn(void *context, const struct error *error,
                              const struct snapshot *snapshot);

/* Borrows `pool` and `catalog`. */
struct snapshot_queue *snapshot_queue_new(struct event_base *base, struct pool *pool,
                                          struct snapshot_catalog *catalog);

/* Every request must have ended or been cancelled. The next start tidies up. Accepts NULL. */
void snapshot_queue_free(struct snapshot_queue *queue);

/* Calls back once, from the loop, unless it is cancelled. The request is then no longer valid. */
struct snapshot_request *snapshot_queue_add(struct snapshot_queue *queue, struct sandbox *sandbox,
                                            const struct caller *owner, const char *name,
                                            snapshot_done_fn *done, void *context);

/*
 * The same, but it only commits the sandbox's root. The result has nothing but `settings`, whose
 * image is removed once no sandbox has it, so give it to one in the callback.
 */
struct snapshot_request *snapshot_queue_add_root(struct snapshot_queue *queue,
                                                 struct sandbox *sandbox, snapshot_done_fn *done,
                                                 void *context);

/* No callback follows, and no snapshot is kept. Accepts NULL. */
void snapshot_queue_cancel(struct snapshot_request *request);
