/*
 * A stopped container does not keep its network from being pruned, and remembers it by its id, so
 * it cannot start again even once there is another of that name.
 */
#pragma once

#include "daemon/backend/docker/api/context.h"

/* Joins a stopped container to the network that has that name now. `bridge` is made anew. */
struct job *network_rejoin(struct docker *docker, const char *container, backend_done_fn *done,
                           void *context);
