/*
 * Reconnects a stopped container whose network was pruned. The container remembers the old
 * network's id, so it cannot start even when a new network has the same name.
 */
#pragma once

#include "daemon/backend/docker/api/context.h"

/* Joins it to the networks that have those names now. The daemon's own are made anew. */
struct job *network_rejoin(struct docker *docker, const char *container, backend_done_fn *done,
                           void *context);
