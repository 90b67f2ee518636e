/* Lists the names of the containers, images or volumes that this daemon owns. */
#pragma once

#include "daemon/backend/docker/api/context.h"

struct job *list_owned(struct docker *docker, enum owned_kind kind, backend_list_fn *done,
                       void *context);

/* The back end's `list`. */
struct job *list_sandboxes(struct backend *backend, backend_list_fn *done, void *context);
