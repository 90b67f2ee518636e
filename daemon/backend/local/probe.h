/* Whether this host can run a sandbox, found by running one. See `struct backend_ops`. */
#pragma once

#include "daemon/backend/backend.h"

struct job *probe_status(struct backend *backend, backend_status_fn *done, void *context);

/* The only image is the host's /usr, and it is there whenever a sandbox can run. */
struct job *probe_find_image(struct backend *backend, const struct settings *settings,
                             backend_progress_fn *progress, backend_image_fn *done, void *context);
