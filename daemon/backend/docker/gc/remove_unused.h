/* Removes all that this daemon owns of one kind, but for what is in use. */
#pragma once

#include "daemon/backend/docker/api/context.h"

/* It goes on past a refusal, and ends with the last one. */
struct job *remove_unused(struct docker *docker, enum owned_kind kind, backend_done_fn *done,
                          void *context);
