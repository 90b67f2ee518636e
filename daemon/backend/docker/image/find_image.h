/*
 * The back end's `find_image`, which pulls or builds as the settings say. A name that is in the
 * cache takes no call to the engine. Without `progress`, only a missing image is pulled or built.
 */
#pragma once

#include "daemon/backend/backend.h"

struct job *find_image(struct backend *backend, const struct settings *settings,
                       backend_progress_fn *progress, backend_image_fn *done, void *context);
