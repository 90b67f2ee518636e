/* The gateway's own paths. Each function serves one exchange. */
#pragma once

#include "daemon/gateway/upstream/upstream.h"

void api_rpc_post(struct upstreams *upstreams, struct exchange *exchange);
void api_rpc_websocket(struct upstreams *upstreams, struct exchange *exchange);
void api_health(struct upstreams *upstreams, struct exchange *exchange);
void api_metrics(struct upstreams *upstreams, struct exchange *exchange);

/* Responds with a JSON-RPC error whose id is null. With `status` 0, the error's kind chooses it. */
void api_refuse(struct exchange *exchange, unsigned status, const struct error *error);
