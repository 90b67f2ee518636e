/* A list of containers that belong to no task. It owns them. */
#pragma once

#include <sys/queue.h>

#include "daemon/container/container.h"

struct warm_set {
    TAILQ_HEAD(warm_members, warm_member) list;
    size_t count;
    void (*changed)(void *context); /* told of each container's changes of state */
    void *context;
};

void warm_set_init(struct warm_set *set, void (*changed)(void *context), void *context);

/* Forgets the containers, and leaves them as they are. */
void warm_set_clear(struct warm_set *set);

void warm_set_add(struct warm_set *set, struct container *container);

/* Each hands a container to the caller, or returns NULL. */
struct container *warm_set_take(struct warm_set *set, enum container_state state); /* the oldest */
struct container *warm_set_take_newest(struct warm_set *set);

size_t warm_set_count(const struct warm_set *set, enum container_state state);
