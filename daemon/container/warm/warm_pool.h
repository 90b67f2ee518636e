/*
 * Containers that are started ahead of time, so that `create` can lease one with warm_pool_lease()
 * and need not wait. The warm pool also removes the containers that nobody wants.
 */
#pragma once

#include "daemon/container/container.h"
#include "daemon/state/lease.h"

struct warm_pool;
struct warm_wait;

/*
 * Keeps what the profiles ask for, and follows demand. `config` must outlive it. `changed` runs
 * from the loop after either of the counts below may have changed.
 */
struct warm_pool *warm_pool_new(struct container_registry *registry, const struct config *config,
                                void (*changed)(void *context), void *context);

/* Forgets the containers. The next daemon finds them as strays. Accepts NULL. */
void warm_pool_free(struct warm_pool *warm);

typedef void warm_done_fn(void *context, const struct error *error, size_t ready);

/*
 * From now on, keeps `count` containers with these settings ready for that user's asking. Trusted
 * users share their counts with the profiles. It calls back from the loop when that many are ready,
 * or when that has failed and the earlier count is back in force. The caller drops the wait, before
 * that or after. `request`, which may be NULL, is kept for warm_pool_review().
 */
struct error *warm_pool_keep(struct warm_pool *warm, const struct caller *caller,
                             const struct settings *settings, json_t *request, uint64_t count,
                             warm_done_fn *done, void *context, struct warm_wait **wait) MUST_USE;
void warm_wait_drop(struct warm_wait *wait); /* accepts NULL */

/* Ties the count that `wait` has just set to a connection, by id. Every new count starts untied. */
void warm_wait_tie(const struct warm_wait *wait, uint64_t connection);

/* Takes each count that is tied to this connection back to what the profiles ask for. */
void warm_pool_disconnect(struct warm_pool *warm, uint64_t connection);

/* Counts a create that has succeeded as demand, if its profile and settings follow that. */
void warm_pool_note_create(struct warm_pool *warm, const struct lease *lease,
                           const struct image *image, bool was_warm);

/* Whether calls wait for containers to be made or removed. */
void warm_pool_note_busy(struct warm_pool *warm, bool busy);

/*
 * Follows a change to the configuration. A count that the profiles did not change stays as it was
 * last set. Demand is counted anew, from creates that the new policy has let in.
 */
void warm_pool_reconfigure(struct warm_pool *warm);

/* Why `owner` may no longer have what it asked for with `request`, or NULL. */
typedef struct error *warm_check_fn(const struct config *config, const struct caller *owner,
                                    const struct settings *settings, const json_t *request);

/* Ends each count of warm_pool_keep() that `check` refuses, or for which there is no room now. */
void warm_pool_review(struct warm_pool *warm, warm_check_fn *check);

/* From now on, keeps none of the image of that name, or for NULL, of any. */
void warm_pool_drain(struct warm_pool *warm, const char *image);

/* Looks the images up again, and tries again where it had failed. */
void warm_pool_refresh(struct warm_pool *warm);

/* A ready container that can serve these settings, which the caller then owns, or NULL. */
struct container *warm_pool_lease(struct warm_pool *warm, const struct image *image,
                                  const struct settings *settings);

/* Takes a container that nobody wants, and removes it. */
void warm_pool_discard(struct warm_pool *warm, struct container *container);

size_t warm_pool_ready_count(const struct warm_pool *warm);

/* Those whose removal has neither ended nor failed. */
size_t warm_pool_leaving_count(const struct warm_pool *warm);
