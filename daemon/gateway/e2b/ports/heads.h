/* The heads of a request and of its response, as they cross into a sandbox and out of it. */
#pragma once

#include "daemon/gateway/e2b/target.h"

bool heads_ask_for_upgrade(const struct exchange *exchange);

/* Writes the request's head without its key. A body of unknown size is to follow in chunks. */
struct error *heads_write_request(const struct exchange *exchange, struct buffer *head) MUST_USE;

/* Gives the response those of the sandbox's `headers` that are not about its own connection. */
void heads_add_to_response(struct exchange *exchange, const struct target *target,
                           struct bytes headers);
