/* A failure, with the status and body by which E2B's SDKs choose an exception. */
#pragma once

#include "daemon/gateway/http/exchange.h"
#include "protocol/error.h"

/* A new object. With `status` 0, the error's kind chooses it. */
json_t *refusal_to_json(unsigned status, const struct error *error);

/* The same, as the response. One that has begun is broken off instead. */
void refusal_send(struct exchange *exchange, unsigned status, const struct error *error);
