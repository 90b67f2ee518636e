/* The rules of each type of parameter. Pure. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "daemon/rpc/message/method.h"
#include "protocol/error.h"

/* The row of `name` in `method`, `timeout` included, or NULL. */
const struct param *param_find(const struct method *method, const char *name);

/* The PARAM_BYTES row of `method`, or NULL. */
const struct param *param_find_bytes(const struct method *method);

/* Whether `value`, whose strings have no NUL, is of the parameter's type. */
bool param_accepts(const struct param *param, const json_t *value);

/* A new `invalid_params` that says what the parameter must be. */
struct error *param_mistyped(const struct param *param);

/* Reads a PARAM_COUNT, PARAM_SIZE or PARAM_MODE. False if `value` is not one. */
bool param_number(enum param_type type, const json_t *value, uint64_t *number);
