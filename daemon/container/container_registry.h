/*
 * The containers that this daemon knows of, by name. Any other container of its state directory is
 * a stray, left by a crash or by a lost reply, and the registry removes it.
 */
#pragma once

#include "daemon/backend/backend.h"

struct container_registry;

/* Borrows `backend`, and copies `owner`. Add what must stay before the loop next runs. */
struct container_registry *container_registry_new(struct event_base *base, struct backend *backend,
                                                  const char *owner);
void container_registry_free(struct container_registry *registry); /* accepts NULL */

struct event_base *container_registry_base(const struct container_registry *registry);
struct backend *container_registry_backend(const struct container_registry *registry);

/* A new name, which is not yet registered. The caller frees it. */
char *container_registry_new_name(const struct container_registry *registry);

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
