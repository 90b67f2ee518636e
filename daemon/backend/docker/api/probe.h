/* The first requests to an engine, /version and /info, which give its features. */
#pragma once

#include "daemon/backend/docker/api/endpoint.h"
#include "daemon/backend/docker/api/engine_features.h"

/* Without an error, the callback may take what `features` holds, leaving it all zeros. */
typedef void probe_fn(void *context, const struct error *error, struct engine_features *features);

struct job *probe_start(struct http *http, const struct endpoint *endpoint, probe_fn *done,
                        void *context);
