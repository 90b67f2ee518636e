#include "daemon/settings/value.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/units.h"

struct error *value_error(const char *name, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *rest = xvasprintf(format, arguments);
    va_end(arguments);
    return error_param(ERROR_INVALID_PARAMS, name, "`%s` %s", name, rest);
}

json_t *value_new_number(double number)
{
    json_int_t whole = (json_int_t)number;

    return xcheck((double)whole == number ? json_integer(whole) : json_real(number));
}

json_t *value_new_text(const char *text)
{
    return xcheck(json_string_nocheck(text));
}

json_t *value_share(const json_t *value)
{
    return json_incref((json_t *)value);
}

bool value_is_list(const struct value_kind *kind)
{
    return kind->shape == SHAPE_SET || kind->shape == SHAPE_BAG || kind->shape == SHAPE_SEQUENCE;
}

bool value_list_has(const json_t *list, const json_t *item)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), item))
            return true;
    return false;
}

bool value_list_within(const json_t *list, const json_t *other)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!value_list_has(other, json_array_get(list, i)))
            return false;
    return true;
}

bool value_same(const struct value_kind *kind, const json_t *one, const json_t *other)
{
    if (json_equal(one, other))
        return true;
    if (json_is_null(one) || json_is_null(other))
        return false;
    if (kind->shape == SHAPE_SET || kind->shape == SHAPE_BAG)
        return value_list_within(one, other) && value_list_within(other, one);
    return kind->same && kind->same(json_string_value(one), json_string_value(other));
}

static struct error *parse_list(const struct key *key, const json_t *value, json_t **result)
{
    if (!json_is_array(value))
        return value_error(key->name, "must be a list");
    if (json_array_size(value) > VALUE_MAX_ITEMS)
        return value_error(key->name, "may have at most %d items", VALUE_MAX_ITEMS);

    json_auto_t *list = xcheck(json_array());
    for (size_t i = 0; i < json_array_size(value); i++) {
        json_auto_t *item = NULL;
        struct error *error = key->kind->parse(key->name, json_array_get(value, i), &item);

        if (error)
            return error;
        if (key->kind->shape != SHAPE_SET || !value_list_has(list, item))
            json_array_append(list, item);
    }
    *result = TAKE(list);
    return NULL;
}

struct error *value_parse(const struct key *key, const json_t *value, json_t **result)
{
    if (value_is_list(key->kind))
        return parse_list(key, value, result);
    return key->kind->parse(key->name, value, result);
}

struct error *value_get_text(const char *name, const json_t *value, const char **text)
{
    size_t length = json_string_length(value);

    *text = json_is_string(value) ? json_string_value(value) : "";
    if (length == 0)
        return value_error(name, "needs a string that is not empty");
    if (length > VALUE_MAX_TEXT)
        return value_error(name, "takes strings of at most %d bytes", VALUE_MAX_TEXT);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)(*text)[i] < ' ' || (*text)[i] == '\x7f')
            return value_error(name, "must not hold a control character, such as a line break");
    return NULL;
}

struct error *value_get_text_or_digits(const char *name, const json_t *value, char **text)
{
    const char *given;

    if (json_is_integer(value)) {
        *text = xasprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
        return NULL;
    }

    struct error *error = value_get_text(name, value, &given);
    if (!error)
        *text = xstrdup(given);
    return error;
}

bool value_is_name(const char *text)
{
    size_t length = strspn(text, VALUE_ALPHANUMERIC "_.-");

    return strspn(text, VALUE_ALPHANUMERIC) > 0 && !text[length] && length <= VALUE_MAX_NAME;
}

bool value_read_digits(const char *text, size_t length, uint64_t most, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] < '0' || text[i] > '9' || *number > most / 10)
            return false;
        *number = *number * 10 + (uint64_t)(text[i] - '0');
    }
    return length > 0 && *number <= most;
}

struct error *value_parse_choice(const char *name, const json_t *value, const char *const *choices,
                                 json_t **result)
{
    AUTO_FREE char *all = NULL;

    for (size_t i = 0; choices[i]; i++) {
        if (json_string_length(value) == strlen(choices[i]) &&
            !strcmp(json_string_value(value), choices[i])) {
            *result = value_new_text(choices[i]);
            return NULL;
        }

        AUTO_FREE char *before = TAKE(all);
        all = before ? xasprintf("%s%s `%s`", before, choices[i + 1] ? "," : " or", choices[i])
                     : xasprintf("`%s`", choices[i]);
    }
    return value_error(name, "must be %s", all);
}

static bool in_range(uint64_t number, struct value_range range)
{
    return (number >= range.least && number <= range.most) || (number == 0 && range.or_zero);
}

struct error *value_parse_count(const char *name, const json_t *value, struct value_range range,
                                json_t **result)
{
    uint64_t count;

    if (!json_is_number(value) || !units_size_from_json(value, &count) || !in_range(count, range))
        return value_error(name, "must be a whole number from %" PRIu64 " to %" PRIu64 "%s",
                           range.least, range.most, range.or_zero ? ", or 0 for no limit" : "");
    *result = xcheck(json_integer((json_int_t)count));
    return NULL;
}

static char *spell_size(uint64_t bytes)
{
    static const char *const units[] = {"", "k", "m", "g", "t", "p"};
    size_t unit = 0;

    for (; bytes && bytes % 1024 == 0 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    return xasprintf("%" PRIu64 "%s", bytes, units[unit]);
}

static struct error *refuse_size(const char *name, const json_t *value, uint64_t bytes,
                                 struct value_range range)
{
    AUTO_FREE char *bound = spell_size(bytes < range.least ? range.least : range.most);
    const char *text = json_string_value(value);
    bool has_unit = text && text[strspn(text, VALUE_DIGITS)];

    if (bytes > range.most)
        return value_error(name, "must be at most `%s`", bound);
    if (has_unit || bytes == 0)
        return value_error(name, "needs a size of at least `%s`", bound);
    return value_error(name,
                       "needs a size of at least `%s`, and %" PRIu64
                       " is bytes: did you mean `%" PRIu64 "%c`?",
                       bound, bytes, bytes, bytes << 20 < range.least ? 'g' : 'm');
}

struct error *value_parse_size(const char *name, const json_t *value, struct value_range range,
                               json_t **result)
{
    uint64_t bytes;

    if (!units_size_from_json(value, &bytes))
        return value_error(name, "needs a size in bytes, or one such as `512m` or `1.5GiB`");
    if (!in_range(bytes, range))
        return refuse_size(name, value, bytes, range);
    *result = xcheck(json_integer((json_int_t)bytes));
    return NULL;
}

static struct error *parse_flag(const char *name, const json_t *value, json_t **result)
{
    if (!json_is_boolean(value))
        return value_error(name, "must be true or false");
    *result = value_share(value);
    return NULL;
}

static struct error *parse_seconds(const char *name, const json_t *value, json_t **result)
{
    double seconds;

    if (!units_seconds_from_json(value, &seconds))
        return value_error(name, "must be a number of seconds up to %.0f, or 0 for never",
                           UNITS_MAX_SECONDS);
    *result = value_new_number(seconds);
    return NULL;
}

static struct error *parse_name(const char *name, const json_t *value, json_t **result)
{
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error)
        return error;
    if (!value_is_name(text))
        return value_error(name,
                           "cannot take `%s`: a name is up to %d letters and digits, with `_`, `.` "
                           "and `-` after the first",
                           text, VALUE_MAX_NAME);
    *result = value_share(value);
    return NULL;
}

const struct value_kind value_flag = {.shape = SHAPE_FLAG, .parse = parse_flag};
const struct value_kind value_seconds = {.shape = SHAPE_NUMBER, .parse = parse_seconds};
const struct value_kind value_name = {.shape = SHAPE_TEXT, .parse = parse_name};
const struct value_kind value_name_list = {.shape = SHAPE_SET, .parse = parse_name};
