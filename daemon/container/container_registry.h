/*
 * The containers that this daemon knows of, by name. Any other container that its state directory
 * owns is a stray, left by a crash or by a lost reply, and the registry sweeps it away.
 */
#pragma once

#include "daemon/backend/backend.h"

struct container_registry;
struct container_subscription;

/* Borrows `backend`, and copies `owner`. Add what must stay before the loop next runs. */
struct container_registry *container_registry_new(struct event_base *base, struct backend *backend,
                                                  const char *owner);
void container_registry_free(struct container_registry *registry); /* accepts NULL */

struct event_base *container_registry_base(const struct container_registry *registry);
struct backend *container_registry_backend(const struct container_registry *registry);

/* A new name, which is not yet registered. The caller frees it. */
char *container_registry_new_name(const struct container_registry *registry);

/* A name is registered from before its container is made until that is gone. */
void container_registry_add(struct container_registry *registry, const char *name);
void container_registry_remove(struct container_registry *registry, const char *name);

/* `changed` hears that the container may not be as it was, and only takes note. Borrows `name`. */
struct container_subscription *container_registry_subscribe(struct container_registry *registry,
                                                            const char *name,
                                                            void (*changed)(void *context),
                                                            void *context);
void container_registry_unsubscribe(struct container_subscription *subscription);

/* The back end's news, as `struct backend_listener` gives it. */
void container_registry_note_appeared(struct container_registry *registry, const char *name);
void container_registry_note_changed(struct container_registry *registry, const char *name);

/* Looks for strays now, and then less and less often. */
void container_registry_find_strays(struct container_registry *registry);
