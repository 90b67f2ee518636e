/* Has the engine make one private network, in a subnet that no other network has. */
#pragma once

#include "daemon/backend/docker/network/network.h"

struct subnet_cursor {
    json_t *ranges; /* `group_subnets` */
    size_t next;
};

/* One of that name that this daemon owns will do. `cursor` must outlive the job. */
struct job *private_network_create(struct docker *docker, enum owned_kind kind, const char *name,
                                   struct subnet_cursor *cursor, network_fn *done, void *context);
