/* Checks one JSON-RPC request's `id`, `method` and `params`, and points to their tokens. */
#pragma once

#include "protocol/error.h"
#include "protocol/scan.h"

struct payload;

struct request {
    const struct token *id; /* NULL for a notification */
    const struct token *method;
    const struct token *params; /* an object or an array, or NULL */
    struct payload *payload;    /* the raw bytes behind its line, for the caller to set; or NULL */
};

/* Returns `invalid_request`, or NULL. Even then `request->id` is set, if the id can be trusted. */
struct error *request_parse(const struct token *value, struct request *request) MUST_USE;

/* Text that is the same for equal ids however they are spelt, as 1e3 and 1000. The caller frees it.
 */
char *request_id_key(const struct token *id);
