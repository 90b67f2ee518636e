/*
 * The back end's `create`. It waits for the guest's volume, probes the image, finds the network,
 * and then creates the container.
 */
#pragma once

#include "daemon/backend/backend.h"

struct job *create_sandbox(struct backend *backend, const struct container_spec *spec,
                           backend_create_fn *done, void *context);
