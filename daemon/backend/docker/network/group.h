/* Which networks a new container joins, for its `network` and its `group`, and by which names. */
#pragma once

#include "daemon/backend/docker/network/network.h"

/* Refuses a group that this engine or runtime cannot give. */
struct error *group_check(const struct container_spec *spec, const struct engine_features *features)
    MUST_USE;

/* Why the host may hear from a group after all, or NULL if nothing says so. */
const char *group_find_leak(const struct engine_features *features);

/* The network that the container is made with. For one that has a `network` or a `group`. */
struct job *group_find_first(struct docker *docker, const struct container_spec *spec,
                             network_fn *done, void *context);

/* Adds a container that was made with a `network` to its group. NULL if there is nothing to do. */
struct job *group_connect(struct docker *docker, const struct container_spec *spec,
                          backend_done_fn *done, void *context);

/* The back end's `remove`: the container, and then each network that it was the last on. */
struct job *group_remove_sandbox(struct backend *backend, const char *name, backend_done_fn *done,
                                 void *context);
