/* A client's bytes, through the lines, the scanner, the envelope and the parameters. */
#include <stdlib.h>
#include <string.h>

#include "daemon/rpc/message/bounds.h"
#include "daemon/rpc/message/lines.h"
#include "daemon/rpc/message/param.h"
#include "daemon/rpc/message/params.h"
#include "daemon/rpc/message/request.h"
#include "protocol/base64.h"
#include "tests/fuzz/harness.h"

#define LINE_LIMIT 512

static const struct param every_type[] = {
    {"flag", PARAM_BOOLEAN},
    {"text", PARAM_STRING},
    {"task_id", PARAM_NAME, .required = true},
    {"path", PARAM_PATH},
    {"count", PARAM_COUNT},
    {"size", PARAM_SIZE},
    {"mode", PARAM_MODE},
    {"argv", PARAM_STRINGS},
    {"env", PARAM_VARIABLES},
    {"labels", PARAM_LABELS},
    {"tty", PARAM_TERMINAL},
    {"request", PARAM_REQUEST},
    {"data", PARAM_BYTES},
    {"any", PARAM_ANY},
    {"stream_input", PARAM_BOOLEAN},
    PARAM_ENCODING,
    {0},
};
static const struct method method = {.name = "fuzz", .params = every_type};

static json_t *load(struct bytes text, size_t flags, json_error_t *refusal)
{
    return json_loadb((const char *)text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL | flags,
                      refusal);
}

/* Valid JSON that jansson has no way to hold. The scanner leaves these to the parameters' check. */
static bool is_beyond_jansson(const json_error_t *refusal)
{
    return json_error_code(refusal) == json_error_numeric_overflow ||
           json_error_code(refusal) == json_error_null_byte_in_key ||
           strstr(refusal->text, "invalid Unicode '");
}

static bool may_be_too_deep(struct bytes line)
{
    size_t brackets = 0;

    for (size_t i = 0; i < line.size; i++)
        brackets += line.data[i] == '[' || line.data[i] == '{';
    return brackets > SCAN_MAX_DEPTH;
}

static enum token_type type_of(const json_t *value)
{
    static const enum token_type types[] = {
        [JSON_OBJECT] = TOKEN_OBJECT,  [JSON_ARRAY] = TOKEN_ARRAY, [JSON_STRING] = TOKEN_STRING,
        [JSON_INTEGER] = TOKEN_NUMBER, [JSON_REAL] = TOKEN_NUMBER, [JSON_TRUE] = TOKEN_BOOLEAN,
        [JSON_FALSE] = TOKEN_BOOLEAN,  [JSON_NULL] = TOKEN_NULL,
    };

    return types[json_typeof(value)];
}

static void check_string(const struct token *token, const json_t *value)
{
    AUTO_FREE char *decoded = token_string(token);

    if (!value || strlen(json_string_value(value)) < json_string_length(value))
        REQUIRE(!decoded);
    else
        REQUIRE(decoded && !strcmp(decoded, json_string_value(value)) && token_is(token, decoded));
}

static void check_token(const struct token *token)
{
    json_error_t refusal;
    json_auto_t *value = load(token->text, 0, &refusal);
    size_t members = 0;

    REQUIRE(value ? type_of(value) == token->type : is_beyond_jansson(&refusal));
    if (token->type == TOKEN_STRING)
        check_string(token, value);
    for (const struct token *at = token + 1; at < token_after(token); at = token_after(at))
        members++;
    if (token->type == TOKEN_OBJECT)
        REQUIRE(members % 2 == 0 && members / 2 >= json_object_size(value));
    else if (value)
        REQUIRE(members == json_array_size(value));
}

static void check_bytes(const struct params *params, const json_t *expected, bool base64)
{
    AUTO_FREE uint8_t *out = xmalloc(params->bytes->text.size);
    size_t size;
    AUTO_ERROR struct error *error = params_decode_bytes(&method, params, base64, out, &size);

    if (error) {
        harness_check_error(error, ERROR_INVALID_PARAMS);
        REQUIRE(base64 || !expected);
        return;
    }

    AUTO_FREE char *encoded = xmalloc(base64_encoded_size(size));
    struct bytes text = {out, size};

    if (base64)
        text = (struct bytes){(const uint8_t *)encoded, base64_encode(out, size, encoded)};
    REQUIRE(harness_same_bytes(text, harness_string_bytes(expected)));
}

static void check_values(const struct params *params, json_t *expected)
{
    const char *name;
    json_t *value;
    size_t count = 0;

    json_object_foreach(expected, name, value) {
        const struct param *param = param_find(&method, name);

        REQUIRE(param);
        if (json_is_null(value) || param->type == PARAM_BYTES)
            continue;
        count++;
        REQUIRE(param_accepts(param, value));
        REQUIRE(param->type == PARAM_REQUEST ||
                json_equal(value, json_object_get(params->values, name)));
    }
    REQUIRE(count == json_object_size(params->values));
}

static void check_params(const struct token *given)
{
    __attribute__((cleanup(params_clear))) struct params params;
    AUTO_ERROR struct error *error = params_parse(&method, given, &params);
    json_error_t refusal;

    if (error) {
        harness_check_error(error, ERROR_INVALID_PARAMS);
        REQUIRE(json_is_string(json_object_get(error->data, "param")));
        return;
    }
    REQUIRE(given && params_carry_bytes(&method, given) == (params.bytes != NULL));

    json_auto_t *expected = load(given->text, JSON_REJECT_DUPLICATES, &refusal);
    json_auto_t *bytes = params.bytes ? load(params.bytes->text, 0, NULL) : NULL;

    if (expected)
        check_values(&params, expected);
    else
        REQUIRE(is_beyond_jansson(&refusal));
    if (params.bytes) {
        check_bytes(&params, bytes, false);
        check_bytes(&params, bytes, true);
    }
}

static bool is_envelope(const json_t *value)
{
    const char *version = json_string_value(json_object_get(value, "jsonrpc"));
    const json_t *id = json_object_get(value, "id");
    const json_t *params = json_object_get(value, "params");

    return version && !strcmp(version, "2.0") &&
           json_string_length(json_object_get(value, "jsonrpc")) == strlen(version) &&
           json_is_string(json_object_get(value, "method")) &&
           (!id || json_is_null(id) || json_is_string(id) || json_is_number(id)) &&
           (!params || json_is_null(params) || json_is_object(params) || json_is_array(params)) &&
           json_object_size(value) == 2U + (id != NULL) + (params != NULL);
}

static void check_request(const struct token *token)
{
    struct request request;
    AUTO_ERROR struct error *error = request_parse(token, &request);
    json_auto_t *expected = load(token->text, JSON_REJECT_DUPLICATES, NULL);

    if (expected && token->text.size <= BOUND_ID_SIZE)
        REQUIRE(is_envelope(expected) == !error);
    if (request.id) {
        json_auto_t *id = load(request.id->text, 0, NULL);

        REQUIRE(!expected || json_equal(id, json_object_get(expected, "id")));
        free(request_id_key(request.id));
    }
    if (error)
        harness_check_error(error, ERROR_INVALID_REQUEST);
    else
        check_params(request.params);
}

static void check_line(struct bytes line)
{
    AUTO_FREE struct token *tokens = NULL;
    AUTO_ERROR struct error *error = scan_json(line, &tokens);
    json_error_t refusal;
    json_auto_t *expected = load(line, 0, &refusal);
    /* jansson passes over a NUL that follows a number or a word. */
    bool has_nul = memchr(line.data, '\0', line.size);

    if (error) {
        harness_check_error(error, ERROR_PARSE_ERROR);
        REQUIRE(!expected || has_nul || may_be_too_deep(line));
        return;
    }
    REQUIRE(!has_nul && (expected || is_beyond_jansson(&refusal)));
    for (const struct token *token = tokens; token < token_after(tokens); token++)
        check_token(token);
    check_request(tokens);
    if (tokens->type == TOKEN_ARRAY)
        for (const struct token *at = tokens + 1; at < token_after(tokens); at = token_after(at))
            check_request(at);
}

static struct bytes take_expected_line(struct bytes *rest)
{
    const uint8_t *end = memchr(rest->data, '\n', rest->size);
    struct bytes line = bytes_take(rest, end ? (size_t)(end - rest->data) : rest->size);

    bytes_take(rest, 1);
    if (line.size > 0 && line.data[line.size - 1] == '\r')
        line.size--;
    return line;
}

static void check_lines(struct lines *lines, struct bytes *rest)
{
    enum lines_result result;
    struct bytes line;

    while ((result = lines_next(lines, &line)) != LINES_NONE) {
        REQUIRE(rest->size > 0);

        struct bytes expected = take_expected_line(rest);

        REQUIRE((result == LINES_TOO_LONG) == (expected.size > LINE_LIMIT));
        REQUIRE(result == LINES_TOO_LONG || harness_same_bytes(line, expected));

        /* In memory of its own size, where ASan sees a read past its end. */
        AUTO_FREE uint8_t *copy = memcpy(xmalloc(expected.size), expected.data, expected.size);

        check_line((struct bytes){copy, expected.size});
    }
    REQUIRE(lines_size(lines) <= LINE_LIMIT + strlen("\r"));
}

static void check_stream(struct bytes rest)
{
    struct pieces pieces = harness_cut(rest);
    struct lines *lines = lines_new(LINE_LIMIT);

    for (struct bytes piece; harness_next_piece(&pieces, &piece);) {
        while (piece.size > 0) {
            size_t room;
            uint8_t *place = lines_reserve(lines, &room);
            struct bytes part = bytes_take(&piece, room);

            memcpy(place, part.data, part.size);
            lines_commit(lines, part.size);
            check_lines(lines, &rest);
        }
    }
    lines_end(lines);
    check_lines(lines, &rest);
    REQUIRE(rest.size == 0);
    lines_free(lines);
}

/* The splitter's large buffers are slow under ASan, so a single short line goes around it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > LINE_LIMIT || memchr(data, '\n', size))
        check_stream((struct bytes){data, size});
    else
        check_line((struct bytes){data, size});
    return 0;
}
