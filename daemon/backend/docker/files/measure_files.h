/* The back end's `measure_files`. */
#pragma once

#include "daemon/backend/backend.h"

struct job *measure_files_start(struct backend *backend, const json_t *names,
                                backend_sizes_fn *done, void *context);
