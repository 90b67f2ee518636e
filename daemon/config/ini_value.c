#include "daemon/config/ini_value.h"

#include <string.h>
#include <strings.h>

#define BLANKS " \t"

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

/* The position after the character at `at`, or after the quoted text that opens there. */
static size_t step(const char *text, size_t at)
{
    bool opens = is_quote(text[at]) && (at == 0 || strchr(BLANKS ",=", text[at - 1]));
    const char *close = opens ? strchr(text + at + 1, text[at]) : NULL;

    return close ? (size_t)(close - text) + 1 : at + 1;
}

/* A new string, without blanks at either end. */
static char *trimmed(const char *text, size_t length)
{
    while (length > 0 && is_blank(text[length - 1]))
        length--;
    for (; length > 0 && is_blank(*text); length--)
        text++;
    return xstrndup(text, length);
}

static char *without_comment(const char *text)
{
    size_t at = 0;

    while (text[at] && !(strchr(";#", text[at]) && (at == 0 || is_blank(text[at - 1]))))
        at = step(text, at);
    return trimmed(text, at);
}

static bool is_quoted(const char *text)
{
    return is_quote(*text) && text[1] && !text[step(text, 0)];
}

/* In place. */
static struct error *unquote(const struct key *key, char *text)
{
    size_t length = strlen(text);

    if (!is_quote(*text))
        return NULL;
    if (!is_quoted(text))
        return value_error(key->name, "has a quote that does not close where its value ends: close "
                                      "it there, or put quotes of the other kind around it all");
    memmove(text, text + 1, length - 2);
    text[length - 2] = '\0';
    return NULL;
}

static bool starts_item(const struct key *key, const char *piece)
{
    piece += strspn(piece, BLANKS);
    return !*piece || !key->kind->starts_item || key->kind->starts_item(piece + is_quote(*piece));
}

static size_t item_length(const struct key *key, const char *text)
{
    size_t at = 0;

    while (text[at] && !(text[at] == ',' && starts_item(key, text + at + 1)))
        at = step(text, at);
    return at;
}

static struct error *add_pair(const struct key *key, const char *item, json_t *map)
{
    const char *equals = strchr(item, '=');

    if (!equals)
        return value_error(key->name, "takes NAME=VALUE pairs, with commas between them");

    AUTO_FREE char *name = trimmed(item, (size_t)(equals - item));
    AUTO_FREE char *value = trimmed(equals + 1, strlen(equals + 1));
    struct error *error = unquote(key, value);
    if (!error)
        json_object_set_new(map, name, value_new_text(value));
    return error;
}

static struct error *add_item(const struct key *key, const char *text, size_t length, json_t *items)
{
    AUTO_FREE char *item = trimmed(text, length);
    struct error *error = unquote(key, item);

    if (error || !*item)
        return error;
    if (json_is_object(items))
        return add_pair(key, item, items);
    json_array_append_new(items, value_new_text(item));
    return NULL;
}

static struct error *add_items(const struct key *key, char *text, json_t *items)
{
    bool quoted = is_quoted(text);
    struct error *error = quoted ? unquote(key, text) : NULL;

    if (quoted && json_is_object(items) && text[item_length(key, text)])
        return value_error(key->name, "could be one pair or several: put the quotes around the "
                                      "values alone, as in A=\"x, y=z\", B=2");
    while (!error && *text) {
        size_t length = item_length(key, text);

        error = add_item(key, text, length, items);
        text += length + (text[length] == ',');
    }
    return error;
}

static json_t *flag_from_word(const char *text)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!strcasecmp(text, words[i]))
            return json_boolean(i % 2);
    return NULL;
}

/* What a call would have sent. Text that makes no sense stays text, for the kind to refuse. */
static json_t *scalar_from_text(enum value_shape shape, const char *text)
{
    json_t *value = NULL;

    if (shape == SHAPE_FLAG)
        value = flag_from_word(text);
    else if (shape != SHAPE_TEXT)
        value = json_loads(text, JSON_DECODE_ANY, NULL);
    return value ? value : value_new_text(text);
}

struct error *ini_value_parse(const struct key *key, const char *typed, const json_t *earlier,
                              json_t **result)
{
    enum value_shape shape = key->kind->shape;
    AUTO_FREE char *text = without_comment(typed);
    json_auto_t *given = NULL;
    struct error *error;

    if (shape == SHAPE_MAP || value_is_list(key->kind)) {
        given = xcheck(earlier              ? json_copy((json_t *)earlier)
                       : shape == SHAPE_MAP ? json_object()
                                            : json_array());
        error = add_items(key, text, given);
        return error ? error : value_parse(key, given, result);
    }

    error = unquote(key, text);
    if (error)
        return error;
    if (shape == SHAPE_TEXT && !*text) {
        *result = json_null();
        return NULL;
    }
    given = scalar_from_text(shape, text);
    return value_parse(key, given, result);
}
