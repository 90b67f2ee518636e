#include "daemon/settings/host_name.h"

#include <string.h>

#include "daemon/net/address.h"

#define MAX_LABEL 63 /* and the whole of the kernel's host name */
#define MAX_NAME 253

/* Compose's services may have underscores, and resolvers take them. */
static bool is_host_name(const char *text, size_t most)
{
    if (strlen(text) > most || !text[strspn(text, VALUE_DIGITS ".")])
        return false;
    for (;; text++) {
        size_t length = strspn(text, VALUE_ALPHANUMERIC "_-");

        if (length == 0 || length > MAX_LABEL || *text == '-')
            return false;
        text += length;
        if (*text != '.')
            return !*text;
    }
}

static struct error *parse_name(const char *name, const json_t *value, size_t most, json_t **result)
{
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error)
        return error;
    if (!is_host_name(text, most))
        return value_error(name,
                           "cannot take `%s`: a host's name is up to %zu letters, digits, `-` and "
                           "`_`, with dots between its parts, and is not a number",
                           text, most);
    *result = value_share(value);
    return NULL;
}

static struct error *parse_hostname(const char *name, const json_t *value, json_t **result)
{
    return parse_name(name, value, MAX_LABEL, result);
}

static struct error *parse_alias(const char *name, const json_t *value, json_t **result)
{
    return parse_name(name, value, MAX_NAME, result);
}

/* Docker also takes NAME=ADDRESS, and brackets around the address. */
static struct error *parse_line(const char *name, const json_t *value, json_t **result)
{
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error)
        return error;

    size_t length = strcspn(text, ":=");
    const char *rest = text + length + (text[length] != '\0');
    bool has_brackets = *rest == '[' && rest[strlen(rest) - 1] == ']';
    AUTO_FREE char *host = xstrndup(text, length);
    AUTO_FREE char *address = has_brackets ? xstrndup(rest + 1, strlen(rest) - 2) : xstrdup(rest);
    struct in6_addr parsed;

    if (!is_host_name(host, MAX_NAME) ||
        (!address_read(address, &parsed) && strcmp(address, "host-gateway") != 0))
        return value_error(name, "cannot take `%s`: write NAME:ADDRESS, as in `db:10.0.0.5`", text);
    *result = xcheck(json_sprintf("%s:%s", host, address));
    return NULL;
}

const struct value_kind host_name_kind = {SHAPE_TEXT, parse_hostname};
const struct value_kind host_name_list = {SHAPE_SET, parse_alias};
const struct value_kind host_name_lines = {SHAPE_SEQUENCE, parse_line};
