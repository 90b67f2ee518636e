#include "daemon/gateway/e2b/envd/schema.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/base64.h"

static json_t *find_field(const json_t *object, const char *name)
{
    AUTO_FREE char *camel = xstrdup(name);
    char *end = camel;

    for (const char *at = name; *at; at++)
        *end++ = *at == '_' ? (char)toupper(*++at) : *at;
    *end = '\0';

    json_t *value = json_object_get(object, camel);
    return value ? value : json_object_get(object, name);
}

static json_t *read_number(const json_t *value)
{
    const char *text = json_string_value(value);
    char *end = NULL;
    double number = text ? strtod(text, &end) : json_number_value(value);

    if (text ? !isdigit((uint8_t)*text) || *end : !json_is_number(value))
        return NULL;
    return number >= 0 && number <= UINT32_MAX && number == (uint32_t)number
               ? json_integer((json_int_t)number)
               : NULL;
}

/* Either alphabet will do, and padding is optional. */
static json_t *read_bytes(const json_t *value)
{
    size_t size = json_string_length(value);

    if (!json_is_string(value))
        return NULL;

    AUTO_FREE char *text = xasprintf("%s%.*s", json_string_value(value), (int)(-size % 4), "===");
    for (char *at = text; (at = strpbrk(at, "-_"));)
        *at = *at == '-' ? '+' : '/';

    json_auto_t *standard = json_string(text);
    return base64_decode(text, strlen(text), (uint8_t *)text, &size) ? TAKE(standard) : NULL;
}

static bool holds_only_strings(json_t *container)
{
    const char *key;
    size_t index;
    json_t *item;

    json_array_foreach(container, index, item)
        if (!json_is_string(item))
            return false;
    json_object_foreach(container, key, item)
        if (!json_is_string(item))
            return false;
    return true;
}

static bool has_type(json_t *value, enum schema_type type)
{
    switch (type) {
    case SCHEMA_BOOLEAN:
        return json_is_boolean(value);
    case SCHEMA_STRING:
        return json_is_string(value);
    case SCHEMA_ENUM:
        return json_is_string(value) || json_is_integer(value);
    case SCHEMA_STRINGS:
        return json_is_array(value) && holds_only_strings(value);
    case SCHEMA_STRING_MAP:
        return json_is_object(value) && holds_only_strings(value);
    default:
        return json_is_object(value);
    }
}

/* A new value, or NULL if it is of another type. A message is still empty. */
static json_t *read_value(json_t *value, enum schema_type type)
{
    if (type == SCHEMA_NUMBER)
        return read_number(value);
    if (type == SCHEMA_BYTES)
        return read_bytes(value);
    if (!has_type(value, type))
        return NULL;
    return type == SCHEMA_MESSAGE ? json_object() : json_incref(value);
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes as deep as the schema, whatever the input. */
static struct error *read_fields(const json_t *from, const struct schema_field *fields, json_t *to)
{
    struct error *error = NULL;

    for (const struct schema_field *field = fields; !error && field->name; field++) {
        json_t *given = find_field(from, field->name);

        if (!given || json_is_null(given))
            continue;

        json_t *value = read_value(given, field->type);
        if (json_object_set_new(to, field->name, value) < 0)
            error = error_new(ERROR_INVALID_PARAMS, "the value of `%s` is not of that field's type",
                              field->name);
        else if (field->type == SCHEMA_MESSAGE)
            error = read_fields(given, field->fields, value);
    }
    return error;
}

/* The parser's own words would quote the text, which may hold secrets. */
struct error *schema_read(struct bytes text, const struct schema_field *fields, json_t **message)
{
    json_auto_t *given =
        text.size > 0 ? json_loadb((const char *)text.data, text.size, 0, NULL) : json_object();
    json_auto_t *read = xcheck(json_object());

    if (!json_is_object(given))
        return error_new(ERROR_PARSE_ERROR, "a message must be a JSON object, with no NUL in it");

    struct error *error = read_fields(given, fields, read);
    if (!error)
        *message = TAKE(read);
    return error;
}
