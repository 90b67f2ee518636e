#include "daemon/gateway/upstream/requests.h"

#include <string.h>

#include "protocol/scan.h"

/* NULL if it is missing or null, or if `object` is no object. */
static const struct token *member(const struct token *object, const char *name)
{
    if (!object || object->type != TOKEN_OBJECT)
        return NULL;
    TOKEN_FOREACH_KEY(key, object) {
        if (token_is(key, name))
            return key[1].type == TOKEN_NULL ? NULL : key + 1;
    }
    return NULL;
}

static bool is_true(const struct token *token)
{
    return token && token->type == TOKEN_BOOLEAN && token->text.data[0] == 't';
}

static bool has_method(const struct token *request, const char *name)
{
    const struct token *method = member(request, "method");

    return method && token_is(method, name);
}

static void outline_request(const struct token *request, struct requests_outline *outline)
{
    const struct token *params = member(request, "params");

    outline->streams |= is_true(member(params, "stream"));
    outline->has_only_notifications &= !member(request, "id");
    if (!member(request, "id") || member(params, "stream_input") || has_method(request, "input") ||
        has_method(request, "authenticate"))
        outline->is_self_contained = false;
}

struct error *requests_outline(struct bytes text, struct requests_outline *outline)
{
    AUTO_FREE struct token *top = NULL;
    AUTO_ERROR struct error *error = scan_json(text, &top);

    *outline =
        (struct requests_outline){.is_self_contained = !error, .has_only_notifications = !error};
    if (error)
        return error->kind == ERROR_PARSE_ERROR ? TAKE(error) : NULL;
    if (top->type != TOKEN_ARRAY)
        outline_request(top, outline);
    else
        for (const struct token *item = top + 1; item < token_after(top); item = token_after(item))
            outline_request(item, outline);
    return NULL;
}

uint64_t requests_raw_size(struct bytes line, const char *method)
{
    static const char key[] = "\"size\"";
    AUTO_FREE struct token *top = NULL;

    if (line.size < strlen(key) || line.size > REQUESTS_RAW_LINE_SIZE ||
        !memmem(line.data, line.size, key, strlen(key)))
        return 0;

    AUTO_ERROR struct error *error = scan_json(line, &top);
    const struct token *size =
        !error && has_method(top, method) ? member(member(top, "params"), "size") : NULL;

    if (!size || size->type != TOKEN_NUMBER)
        return 0;

    json_auto_t *value =
        json_loadb((const char *)size->text.data, size->text.size, JSON_DECODE_ANY, NULL);
    double number = json_number_value(value);

    return number > 0 && number <= UINT32_MAX ? (uint64_t)number : 0;
}

/* A tab, like a newline, is white space between values and an error within a string. */
void requests_flatten(uint8_t *text, size_t size)
{
    for (uint8_t *at = text; size > 0 && (at = memchr(at, '\n', size - (size_t)(at - text)));)
        *at = '\t';
}
