/* The `list` operation: see `struct backend_ops`. */
#pragma once

#include "daemon/backend/backend.h"

struct job *local_list(struct backend *backend, backend_list_fn *done, void *context);
