/* The back end's `find_port`. */
#pragma once

#include "daemon/backend/backend.h"

struct job *ports_find(struct backend *backend, const char *name, struct port port,
                       backend_port_fn *done, void *context);
