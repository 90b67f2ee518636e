/* A list of containers that belong to no task. It owns them. */
#pragma once

#include "daemon/container/container.h"

struct warm_set {
    void (*changed)(void *context); /* told of each container's changes of state */
    void *context;
    struct container **items; /* oldest first */
    size_t count;
};

/* Forgets the containers, and leaves them as they are. */
void warm_set_clear(struct warm_set *set);

void warm_set_add(struct warm_set *set, struct container *container);

/* Hands the caller the oldest container in that state, or returns NULL. */
struct container *warm_set_take(struct warm_set *set, enum container_state state);

size_t warm_set_count(const struct warm_set *set, enum container_state state);

/* Adds a new container, for which no call waits. */
void warm_set_start(struct warm_set *set, struct container_registry *registry,
                    const struct image *image, const struct settings *settings);

/* Those that the back end is still making or starting. */
size_t warm_set_count_starting(const struct warm_set *set);

/* Adds one that nobody wants to a set of such, whose owner then calls warm_set_remove_some(). */
void warm_set_discard(struct warm_set *leaving, struct container *container);

/* Discards the newest, until at most `count` are left. */
void warm_set_shrink(struct warm_set *set, uint64_t count, struct warm_set *leaving);

/* Keeps a few removals going, so that a large set does not fill the engine's queue. */
void warm_set_remove_some(struct warm_set *leaving);
