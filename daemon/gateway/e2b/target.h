/* What a request is for, which is the control API or a sandbox's port, and which key it shows. */
#pragma once

#include "daemon/gateway/http/exchange.h"
#include "protocol/error.h"

#define TARGET_ENVD_PORT 49983
#define TARGET_INTERPRETER_PORT 49999
#define TARGET_MAX_ID_LENGTH 256

/* It may be copied, and lasts as long as its exchange. */
struct target {
    char task_id[TARGET_MAX_ID_LENGTH + 1]; /* empty for the control API */
    uint16_t port;
    bool is_in_host; /* so the port has an origin of its own */
    const char *key; /* for session_open(); or NULL */
};

/* Whether the request names a sandbox, well or badly. */
bool target_is_named(const struct exchange *exchange);

/* Fails with `invalid_params`, but finds the key even then. */
struct error *target_read(const struct exchange *exchange, struct target *target) MUST_USE;

/* Once a session is open: `unauthenticated` if its key is another sandbox's. */
struct error *target_check(const struct target *target, const json_t *identity) MUST_USE;

/*
 * A copy of an error of the session or of a call, as the SDKs must see it. They know a sandbox that
 * has ended by the status 502 and some words, so that is `sandbox_lost` with those words, even if
 * the daemon could only say that the sandbox's key has ended.
 */
struct error *target_explain(const struct target *target, const struct error *error) MUST_USE;

/* Whether a header holds a key or names the target, and so must stay out of the sandbox. */
bool target_owns_header(const char *name, const char *value);

/* A new object: the variables that E2B gives each command and cell, and then `own`, or NULL. */
json_t *target_variables(const struct target *target, json_t *own);
