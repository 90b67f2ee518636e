#include "daemon/rpc/message/framing.h"

#include "daemon/rpc/message/param.h"

/* What a request says, however badly it is formed: any key may be there twice. */
struct claims {
    bool is_input;
    bool asks_for_raw;
    size_t methods;
    size_t sizes;
    const struct token *size; /* NULL if the only one is outside `params` */
};

static bool is_size(const struct token *key)
{
    return token_is(key, "size") && key[1].type != TOKEN_NULL;
}

static void read_params(const struct token *params, struct claims *claims)
{
    TOKEN_FOREACH_KEY(key, params) {
        if (is_size(key)) {
            claims->sizes++;
            claims->size = key + 1;
        } else if (token_is(key + 1, "raw") && token_is(key, "encoding")) {
            claims->asks_for_raw = true;
        }
    }
}

static struct claims read_claims(const struct token *request)
{
    struct claims claims = {0};

    if (request->type != TOKEN_OBJECT)
        return claims;
    TOKEN_FOREACH_KEY(key, request) {
        if (key[1].type == TOKEN_OBJECT && token_is(key, "params")) {
            read_params(key + 1, &claims);
        } else if (token_is(key, "method")) {
            claims.methods++;
            claims.is_input |= token_is(key + 1, "input");
        } else if (is_size(key)) {
            claims.sizes++;
        }
    }
    return claims;
}

static bool has_bytes(const struct claims *claims)
{
    return claims->is_input && claims->sizes > 0;
}

static struct error *check_batch(struct framing *framing, const struct token *array)
{
    for (const struct token *item = array + 1; item < token_after(array);
         item = token_after(item)) {
        struct claims claims = read_claims(item);

        framing->has_asked_for_raw |= claims.asks_for_raw;
        if (has_bytes(&claims))
            return error_new(ERROR_INVALID_REQUEST,
                             "an `input` with `size` cannot be in a batch, so none of it was run: "
                             "send it on a line of its own");
    }
    return NULL;
}

static struct error *read_size(const struct claims *claims, uint64_t limit, uint64_t *size)
{
    if (claims->methods > 1 || claims->sizes > 1 || !claims->size)
        return error_param(ERROR_INVALID_PARAMS, "size",
                           "`size` must be given once, inside the `params` of one `input`");

    struct bytes text = claims->size->text;
    json_auto_t *value = claims->size->type == TOKEN_NUMBER
                             ? json_loadb((const char *)text.data, text.size, JSON_DECODE_ANY, NULL)
                             : NULL;

    if (!param_number(PARAM_COUNT, value, size))
        return param_mistyped(&(struct param){"size", PARAM_COUNT});
    if (*size <= limit)
        return NULL;
    return error_with(error_new(ERROR_TOO_LARGE,
                                "`size` is more than %ju bytes: send smaller pieces, or raise "
                                "`max_request_size`",
                                (uintmax_t)limit),
                      "limit", json_integer((json_int_t)limit));
}

struct error *framing_measure(struct framing *framing, const struct token *line, uint64_t *size)
{
    *size = 0;
    if (line->type == TOKEN_ARRAY)
        return check_batch(framing, line);

    struct claims claims = read_claims(line);

    framing->has_asked_for_raw |= claims.asks_for_raw || has_bytes(&claims);
    return has_bytes(&claims) ? read_size(&claims, framing->limit, size) : NULL;
}

bool framing_is_doubtful(const struct framing *framing, const struct token *request)
{
    struct claims claims = read_claims(request);

    return framing->has_asked_for_raw && claims.sizes > 0 && !claims.is_input;
}
