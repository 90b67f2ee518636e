/* The back end's `find_port`: looks up the host port that a container's port is published on. */
#pragma once

#include "daemon/backend/backend.h"

struct job *ports_find(struct backend *backend, const char *name, struct port port,
                       backend_port_fn *done, void *context);
