/* The back end's `tidy`. */
#pragma once

#include "daemon/backend/backend.h"

struct job *shutdown_start(struct backend *backend, backend_done_fn *done, void *context);
