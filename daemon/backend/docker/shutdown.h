/* Removes the back end's helper containers, volumes, image and network when the daemon stops. */
#pragma once

#include "daemon/backend/backend.h"

struct job *shutdown_start(struct backend *backend, backend_done_fn *done, void *context);
