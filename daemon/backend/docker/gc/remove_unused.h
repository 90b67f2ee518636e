/* Removes this daemon's containers, images or volumes of one kind, except those in use. */
#pragma once

#include "daemon/backend/docker/api/context.h"

/* It goes on past a refusal, and ends with the last one. */
struct job *remove_unused(struct docker *docker, enum owned_kind kind, backend_done_fn *done,
                          void *context);
