/* Attaches to a container's standard streams, on a socket of its own: libcurl cannot give one up.
 */
#pragma once

#include "daemon/backend/docker/api/context.h"

/* `status` is the engine's, or 0. The callback owns `stream`, which is NULL with an error. */
typedef void attach_fn(void *context, const struct error *error, int status,
                       struct byte_stream *stream);

/* The engine must have answered a call before. */
struct job *attach_start(struct docker *docker, const char *name, attach_fn *done, void *context);
