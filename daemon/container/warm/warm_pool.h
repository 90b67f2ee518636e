/*
 * The containers that belong to no task: those that wait, ready, for one, and those that were
 * never used and are on their way out.
 */
#pragma once

#include "daemon/container/container.h"

struct warm;
struct warm_wait;

/*
 * Keeps what the profiles ask for. `config` must outlive it. `changed` runs from the loop after
 * either of the counts below may have changed.
 */
struct warm *warm_new(struct fleet *fleet, const struct config *config,
                      void (*changed)(void *context), void *context);

/* Forgets the containers. The next daemon finds them as strays. Accepts NULL. */
void warm_free(struct warm *warm);

typedef void warm_done_fn(void *context, const struct error *error, size_t ready);

/*
 * From now on, keeps `count` containers with these settings ready for that user's asking. Trusted
 * users share their counts with the profiles. It calls back from the loop when that many are ready,
 * or when that has failed and the earlier count is back in force. The caller drops the wait, before
 * that or after.
 */
struct error *warm_keep(struct warm *warm, const struct caller *caller,
                        const struct settings *settings, uint64_t count, warm_done_fn *done,
                        void *context, struct warm_wait **wait) MUST_USE;
void warm_wait_drop(struct warm_wait *wait); /* accepts NULL */

/* Follows a change to the profiles. A count that they did not change stays as it was last set. */
void warm_reconfigure(struct warm *warm);

/* From now on, keeps none of the image of that name, or for NULL, of any. */
void warm_drain(struct warm *warm, const char *image);

/* Looks the images up again, and tries again where it had failed. */
void warm_refresh(struct warm *warm);

/* A ready container that can serve these settings, which the caller then owns, or NULL. */
struct container *warm_take(struct warm *warm, const struct image *image,
                            const struct settings *settings);

/* Takes a container that nobody wants, and removes it. */
void warm_discard(struct warm *warm, struct container *container);

size_t warm_ready_count(const struct warm *warm);

/* Those whose removal has neither ended nor failed. */
size_t warm_leaving_count(const struct warm *warm);
