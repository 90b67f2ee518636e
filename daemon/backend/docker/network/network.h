/* Finds the network that a sandbox's `network` names. */
#pragma once

#include "daemon/backend/docker/api/context.h"

struct network {
    const char *mode; /* for `NetworkMode` */
    const char *leak; /* why sandboxes on `bridge` may reach each other after all, or NULL */
    bool ignores_ports;
};

typedef void network_fn(void *context, const struct error *error, const struct network *network);

/* For any name but `none`. */
struct job *network_find(struct docker *docker, const char *name, network_fn *done, void *context);
