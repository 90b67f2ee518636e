/* The first exchange with an engine, which learns its traits. */
#pragma once

#include "daemon/backend/docker/api/engine_features.h"
#include "daemon/net/http.h"

/* Without an error, the callback may take what `traits` holds, leaving it all zeros. */
typedef void probe_fn(void *context, const struct error *error, struct traits *traits);

struct job *probe_start(struct http *http, probe_fn *done, void *context);
