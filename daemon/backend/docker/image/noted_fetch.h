/* As fetch_start(), between two lists of the engine's images, which tell what it has brought. */
#pragma once

#include "daemon/backend/docker/image/fetch.h"

struct job *noted_fetch_start(struct docker *docker, struct blocking_pool *blocking,
                              const struct fetch_spec *spec, backend_done_fn *done, void *context);
