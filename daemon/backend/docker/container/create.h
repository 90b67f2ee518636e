/* The back end's `create`: wait for the guest's volume, probe the image, find the network, ask. */
#pragma once

#include "daemon/backend/backend.h"

struct job *create_sandbox(struct backend *backend, const struct container_spec *spec,
                           backend_create_fn *done, void *context);
