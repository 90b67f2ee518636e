/* The operations that end things: see `struct backend_ops`. */
#pragma once

#include "daemon/backend/backend.h"

struct job *local_stop(struct backend *backend, const char *name, backend_done_fn *done,
                       void *context);
struct job *local_remove(struct backend *backend, const char *name, backend_done_fn *done,
                         void *context);
struct job *local_purge(struct backend *backend, const char *files, backend_done_fn *done,
                        void *context);
struct job *local_shut_down(struct backend *backend, backend_done_fn *done, void *context);
