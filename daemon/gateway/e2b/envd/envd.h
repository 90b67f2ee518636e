/* The API of envd, the agent in E2B's own sandboxes: processes, files and health. */
#pragma once

#include "daemon/gateway/e2b/target.h"
#include "daemon/gateway/upstream/upstream.h"

/* The SDKs choose what to try by this. */
#define ENVD_VERSION "0.6.4"

/* Answers a request for a signed URL, which names no sandbox. False if it is no such request. */
bool envd_refuse_signed_url(struct exchange *exchange, const struct target *target);

void envd_serve(struct upstreams *upstreams, struct exchange *exchange,
                const struct target *target);
