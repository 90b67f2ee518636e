/* The `open` operation: see `struct backend_ops`. */
#pragma once

#include "daemon/backend/backend.h"

struct job *local_open(struct backend *backend, const char *name, enum backend_open how,
                       backend_open_fn *done, void *context);
