/*
 * Puts the guest into its volume, through a container that is never started, made from an empty
 * image. That needs no image of the user's, and no path on the engine's host.
 *
 * A guest that is already there, whole, is left alone: a sandbox may be starting from it.
 */
#pragma once

#include "daemon/backend/docker/api/context.h"

struct job *guest_upload_start(struct docker *docker, const char *volume, backend_done_fn *done,
                               void *context);
