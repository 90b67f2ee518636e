#include "daemon/rpc/message/request.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/rpc/message/bounds.h"

#define MAX_QUOTED_SIZE 256

struct members {
    const struct token *version;
    struct request request;
    const struct token *unknown;  /* a key */
    const struct token *repeated; /* a key */
    bool id_is_repeated;
};

static const struct token **slot_for(struct members *members, const struct token *key)
{
    if (token_is(key, "jsonrpc"))
        return &members->version;
    if (token_is(key, "id"))
        return &members->request.id;
    if (token_is(key, "method"))
        return &members->request.method;
    return token_is(key, "params") ? &members->request.params : NULL;
}

static void collect(const struct token *object, struct members *members)
{
    TOKEN_FOREACH_KEY(key, object) {
        const struct token **slot = slot_for(members, key);

        if (!slot) {
            members->unknown = key;
        } else if (*slot) {
            members->repeated = key;
            members->id_is_repeated |= slot == &members->request.id;
        } else {
            *slot = key + 1;
        }
    }
}

static struct error *bad_member(const struct token *key, const char *problem)
{
    int size = key->text.size < MAX_QUOTED_SIZE ? (int)key->text.size : MAX_QUOTED_SIZE;

    return error_new(ERROR_INVALID_REQUEST, "the request's member %.*s %s", size,
                     (const char *)key->text.data, problem);
}

static struct error *check_id(const struct token *id)
{
    if (id->type != TOKEN_STRING && id->type != TOKEN_NUMBER && id->type != TOKEN_NULL)
        return error_new(ERROR_INVALID_REQUEST, "`id` must be a string, a number or null");
    if (id->text.size > BOUND_ID_SIZE)
        return error_new(ERROR_INVALID_REQUEST, "`id` must be at most %d bytes", BOUND_ID_SIZE);
    return NULL;
}

static struct error *check_members(const struct members *members)
{
    const struct token *method = members->request.method;
    const struct token *params = members->request.params;

    if (members->repeated)
        return bad_member(members->repeated, "is given twice: give it once");
    if (!members->version || !token_is(members->version, "2.0"))
        return error_new(ERROR_INVALID_REQUEST, "a request needs \"jsonrpc\": \"2.0\"");
    if (!method || method->type != TOKEN_STRING)
        return error_new(ERROR_INVALID_REQUEST, "a request needs `method`, a string");
    if (members->unknown)
        return bad_member(members->unknown, "is unknown: parameters go inside `params`");
    if (params && params->type != TOKEN_OBJECT && params->type != TOKEN_ARRAY)
        return error_new(ERROR_INVALID_REQUEST, "`params` must be an object");
    return NULL;
}

struct error *request_parse(const struct token *value, struct request *request)
{
    struct members members = {0};

    *request = (struct request){0};
    if (value->type != TOKEN_OBJECT)
        return error_new(ERROR_INVALID_REQUEST,
                         "a request must be an object with `jsonrpc` and `method`");
    collect(value, &members);

    struct error *error = members.request.id ? check_id(members.request.id) : NULL;

    if (error)
        return error;
    if (members.request.params && members.request.params->type == TOKEN_NULL)
        members.request.params = NULL;
    *request = members.request;
    if (members.id_is_repeated)
        request->id = NULL;
    return check_members(&members);
}

/* The significant digits and a power of ten, since a double cannot tell long ids apart. */
static char *number_key(const char *text)
{
    const char *end = text + strcspn(text, "eE");
    const char *point = strchr(text, '.');
    long long exponent = *end ? strtoll(end + 1, NULL, 10) : 0;
    AUTO_FREE char *digits = xmalloc((size_t)(end - text));
    int count = 0;

    if (exponent < INT_MIN || exponent > INT_MAX)
        return xstrdup(text);
    if (point)
        exponent -= end - point - 1;
    for (const char *at = text + strspn(text, "-0."); at < end; at++)
        if (*at != '.')
            digits[count++] = *at;
    for (; count > 0 && digits[count - 1] == '0'; count--)
        exponent++;
    if (count == 0)
        return xstrdup("0");
    return xasprintf("%s%.*se%lld", *text == '-' ? "-" : "", count, digits, exponent);
}

char *request_id_key(const struct token *id)
{
    AUTO_FREE char *value = id->type == TOKEN_STRING ? token_string(id) : NULL;

    if (value)
        return xasprintf("'%s", value);

    AUTO_FREE char *text = xstrndup((const char *)id->text.data, id->text.size);

    return id->type == TOKEN_NUMBER ? number_key(text) : TAKE(text);
}
