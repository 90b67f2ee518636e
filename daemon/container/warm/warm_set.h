/* A set of containers that no task has. It owns them. */
#pragma once

#include <sys/queue.h>

#include "daemon/container/container.h"

struct spares {
    TAILQ_HEAD(spare_list, spare) list;
    size_t count;
    void (*changed)(void *context); /* told of each container's changes of state */
    void *context;
};

void spares_init(struct spares *spares, void (*changed)(void *context), void *context);

/* Forgets the containers, and leaves them as they are. */
void spares_clear(struct spares *spares);

void spares_add(struct spares *spares, struct container *container);

/* Each hands a container to the caller, or returns NULL. */
struct container *spares_take(struct spares *spares, enum container_state state); /* the oldest */
struct container *spares_take_newest(struct spares *spares);

size_t spares_count(const struct spares *spares, enum container_state state);
