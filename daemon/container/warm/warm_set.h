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
