/* The `create` operation: see `struct backend_ops`. It makes a folder, and starts nothing. */
#pragma once

#include "daemon/backend/backend.h"

struct job *local_create(struct backend *backend, const struct container_spec *spec,
                         backend_create_fn *done, void *context);
