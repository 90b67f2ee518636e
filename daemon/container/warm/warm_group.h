/* Warm containers with the same settings: refills them, and replaces them if the image changes. */
#pragma once

#include "daemon/container/container.h"

struct warm_group;

struct warm_group_handler {
    void (*wake)(void *context); /* call warm_group_advance() soon */
    void (*discard)(void *context, struct container *container);
};

/* It starts out wanting none. */
struct warm_group *warm_group_new(struct container_registry *registry,
                                  const struct settings *settings,
                                  const struct warm_group_handler *handler, void *context);

/* Forgets the containers that it has. */
void warm_group_free(struct warm_group *group);

/* Discards any surplus at once. `asked` says that a call wants it, so `pull: always` applies. */
void warm_group_resize(struct warm_group *group, uint64_t count, bool asked);

/* Looks the image up again, and tries again where it had failed. */
void warm_group_refresh(struct warm_group *group);

void warm_group_advance(struct warm_group *group);

/* A ready container for that image and settings_start_key(), which the caller then owns, or NULL.
 */
struct container *warm_group_lease(struct warm_group *group, const struct image *image,
                                   const char *key);

/* True if these settings ask for what it keeps, from the same source. */
bool warm_group_is_for(const struct warm_group *group, const struct settings *settings);

const struct settings *warm_group_settings(const struct warm_group *group);
uint64_t warm_group_wanted(const struct warm_group *group);

/* 0 while it is not known whether their image is current. */
size_t warm_group_ready_count(const struct warm_group *group);

/* What went wrong, while it waits to try again; else NULL. */
const struct error *warm_group_error(const struct warm_group *group);
