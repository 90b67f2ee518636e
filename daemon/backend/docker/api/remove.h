/* Stops and removes containers. One that is missing, or not this daemon's, counts as success. */
#pragma once

#include "daemon/backend/docker/api/context.h"

/*
 * With its anonymous volumes, and the temporary ones that no other container mounts. If it is
 * already being removed, this waits until it is gone.
 */
struct job *remove_container(struct docker *docker, enum owned_kind kind, const char *name,
                             backend_done_fn *done, void *context);

/* The back end's `remove` and `stop`. */
struct job *remove_sandbox(struct backend *backend, const char *name, backend_done_fn *done,
                           void *context);
struct job *remove_processes(struct backend *backend, const char *name, backend_done_fn *done,
                             void *context);
