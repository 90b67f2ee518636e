/*
 * The containers that this daemon knows of, by name. Any other container of its state directory is
 * a stray, left by a crash or by a lost reply, and the registry removes it.
 */
#pragma once

#include "daemon/backend/backend.h"

struct container_registry {
    struct event_base *base;
    struct backend *backend;
    const char *owner; /* anyone may read these three */
    void *names;       /* a tree, by name */
    struct timer *timer;
    double interval;
    struct job *job;
    json_t *listed; /* the names that are still to be checked */
};

/* Borrows `backend` and `owner`. Add what must stay before the loop next runs. */
struct container_registry *container_registry_new(struct event_base *base, struct backend *backend,
                                                  const char *owner);
void container_registry_free(struct container_registry *registry); /* accepts NULL */

/*
 * A name is registered from before its container is made until that is gone. `changed`, which may
 * be NULL, is told of each event about it, and must not change the registry.
 */
void container_registry_add(struct container_registry *registry, const char *name,
                            void (*changed)(void *context), void *context);
void container_registry_remove(struct container_registry *registry, const char *name);

/* The back end's events, from `struct backend_listener`. */
void container_registry_note_appeared(struct container_registry *registry, const char *name);
void container_registry_note_changed(struct container_registry *registry, const char *name);

/* Looks for strays now, and then less and less often. */
void container_registry_find_strays(struct container_registry *registry);
