/*
 * The containers that belong to no task: those that wait, ready, for one, and those that were
 * never used and are on their way out.
 */
#pragma once

#include "daemon/sandbox/container.h"

struct warm;

/* `changed` runs from the loop after any of the counts below may have changed. */
struct warm *warm_new(struct fleet *fleet, void (*changed)(void *context), void *context);

/* Forgets the containers. The next daemon finds them as strays. Accepts NULL. */
void warm_free(struct warm *warm);

/* From now on, keeps `count` containers with these settings ready. */
void warm_keep(struct warm *warm, const struct settings *settings, uint64_t count);

/* Keeps none of any kind from now on. */
void warm_drain(struct warm *warm);

/* Looks the images up again, and tries again where it had failed. */
void warm_refresh(struct warm *warm);

/* A ready container that can serve these settings, which the caller then owns, or NULL. */
struct container *warm_take(struct warm *warm, const struct image *image,
                            const struct settings *settings);

/* Takes a container that nobody wants, and removes it. Accepts NULL. */
void warm_discard(struct warm *warm, struct container *container);

size_t warm_ready_count(const struct warm *warm);

/* Those whose removal has neither ended nor failed. */
size_t warm_leaving_count(const struct warm *warm);
