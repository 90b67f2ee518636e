/* The API of envd, the agent in E2B's own sandboxes: processes, files and health. */
#pragma once

#include "daemon/gateway/e2b/target.h"
#include "daemon/gateway/upstream/upstream.h"

/* The SDKs choose what to try by this. */
#define ENVD_VERSION "0.5.7"

void envd_serve(struct upstreams *upstreams, struct exchange *exchange,
                const struct target *target);
