/* Pauses a container with the engine's freezer, which nothing inside can undo. */
#pragma once

#include "daemon/backend/docker/api/context.h"

/* The back end's `set_paused`. */
struct job *pause_set(struct backend *backend, const char *name, bool paused, backend_done_fn *done,
                      void *context);
