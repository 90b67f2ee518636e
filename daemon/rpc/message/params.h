/* A request's parameters, checked against its method. Pure. */
#pragma once

#include <jansson.h>

#include "daemon/rpc/message/method.h"
#include "protocol/error.h"
#include "protocol/scan.h"

struct params {
    json_t *values;            /* an object, without nulls and the PARAM_BYTES parameter */
    json_t *request_keys;      /* request_id_key() of each PARAM_REQUEST by name; NULL for none */
    const struct token *bytes; /* the PARAM_BYTES string, borrowed and not decoded, or NULL */
    enum encoding encoding;
    size_t weight; /* about how much memory `values` takes */
};

/* `given` may be NULL. Returns `invalid_params` or NULL. Clear `params` either way. */
struct error *params_parse(const struct method *method, const struct token *given,
                           struct params *params) MUST_USE;
void params_clear(struct params *params);

/* Whether `given`, not yet checked, has the method's PARAM_BYTES parameter. */
bool params_carry_bytes(const struct method *method, const struct token *given);

/* Decodes the PARAM_BYTES parameter, which must be there, into at most the size of its text. */
struct error *params_decode_bytes(const struct method *method, const struct params *params,
                                  bool base64, uint8_t *out, size_t *out_size) MUST_USE;
