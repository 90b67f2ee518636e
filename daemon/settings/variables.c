#include "daemon/settings/variables.h"

#include <string.h>

#define MAX_NAME 256
#define MAX_VARIABLES 4096
#define MAX_VARIABLE_BYTES (128 * 1024) /* the kernel's, for NAME=VALUE and its NUL */
#define MAX_ENV_BYTES (1024 * 1024)
#define MAX_LABELS 256
#define MAX_LABEL_BYTES (8 * 1024)
#define MAX_LABELS_BYTES (256 * 1024)

#define NAME_CHARACTERS VALUE_ALPHANUMERIC "_.-"

struct bounds {
    size_t count;
    size_t each;
    size_t total;
};

static const struct bounds env_bounds = {MAX_VARIABLES, MAX_VARIABLE_BYTES, MAX_ENV_BYTES};
static const struct bounds label_bounds = {MAX_LABELS, MAX_LABEL_BYTES, MAX_LABELS_BYTES};

static size_t variable_name_length(const char *text)
{
    return strchr(VALUE_DIGITS ".-", *text) ? 0 : strspn(text, NAME_CHARACTERS);
}

/* A bad name is often `NAME=secret`, so only its sound start is quoted. */
static struct error *check_variable_name(const char *name, const char *variable)
{
    size_t length = variable_name_length(variable);

    if (length == 0)
        return value_error(name, "needs names that start with a letter or `_`");
    if (length > MAX_NAME)
        return value_error(name, "takes names of at most %d bytes", MAX_NAME);
    if (variable[length])
        return value_error(name,
                           "cannot take the name that starts with `%.*s`: use only letters, "
                           "digits, `_`, `.` and `-`",
                           (int)length, variable);
    return NULL;
}

static struct error *check_label_name(const char *name, const char *label)
{
    if (!*label || strlen(label) > MAX_NAME)
        return value_error(name, "needs names of 1 to %d bytes", MAX_NAME);
    return NULL;
}

static struct error *check_bounds(const char *name, const json_t *map, const struct bounds *bounds)
{
    size_t total = 0;
    const char *key;
    json_t *value;

    if (json_object_size(map) > bounds->count)
        return value_error(name, "may have at most %zu names", bounds->count);
    json_object_foreach((json_t *)map, key, value) {
        size_t size = strlen(key) + sizeof("=") + json_string_length(value);

        if (size > bounds->each)
            return value_error(name, "has too long a value for `%s`: keep it under %zu KiB", key,
                               bounds->each / 1024);
        total += size;
    }
    if (total > bounds->total)
        return value_error(name, "may hold at most %zu KiB in all", bounds->total / 1024);
    return NULL;
}

struct error *variables_check_bounds(const struct key *key, const json_t *map)
{
    return check_bounds(key->name, map, key->kind == &variables_env ? &env_bounds : &label_bounds);
}

static struct error *parse_map(const char *name, const json_t *given,
                               struct error *(*check_name)(const char *, const char *),
                               const struct bounds *bounds, json_t **result)
{
    json_auto_t *map = xcheck(json_object());
    const char *key;
    json_t *value;

    if (!json_is_object(given))
        return value_error(name, "must be an object that maps names to strings");
    json_object_foreach((json_t *)given, key, value) {
        struct error *error = check_name(name, key);

        if (error)
            return error;
        if (json_is_null(value))
            continue;
        if (!json_is_string(value) || strlen(json_string_value(value)) != json_string_length(value))
            return value_error(name, "needs a string without NUL for `%s`", key);
        json_object_set_nocheck(map, key, value);
        if (json_object_size(map) > bounds->count)
            break;
    }

    struct error *error = check_bounds(name, map, bounds);
    if (!error)
        *result = TAKE(map);
    return error;
}

static struct error *parse_env(const char *name, const json_t *value, json_t **result)
{
    return parse_map(name, value, check_variable_name, &env_bounds, result);
}

static struct error *parse_labels(const char *name, const json_t *value, json_t **result)
{
    return parse_map(name, value, check_label_name, &label_bounds, result);
}

static struct error *parse_variable_name(const char *name, const json_t *value, json_t **result)
{
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (!error)
        error = check_variable_name(name, text);
    if (!error)
        *result = value_share(value);
    return error;
}

json_t *variables_conceal(const json_t *map)
{
    json_t *names = xcheck(json_object());
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)map, key, value)
        json_object_set_new_nocheck(names, key, json_null());
    return names;
}

void variables_add_unknown(json_t *env, const json_t *stored)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)stored, key, value)
        if (json_is_null(value))
            json_object_set_nocheck(env, key, value);
}

static bool is_assigned(const char *piece, size_t name_length)
{
    return name_length > 0 && piece[name_length + strspn(piece + name_length, " \t")] == '=';
}

static bool starts_variable(const char *piece)
{
    return is_assigned(piece, variable_name_length(piece));
}

static bool starts_label(const char *piece)
{
    return is_assigned(piece, strcspn(piece, "=, \t"));
}

const struct value_kind variables_env = {
    .shape = SHAPE_MAP, .parse = parse_env, .starts_item = starts_variable};
const struct value_kind variables_labels = {
    .shape = SHAPE_MAP, .parse = parse_labels, .starts_item = starts_label};
const struct value_kind variables_name = {.shape = SHAPE_TEXT, .parse = parse_variable_name};
const struct value_kind variables_name_list = {.shape = SHAPE_SET, .parse = parse_variable_name};

bool variables_has_labels(const json_t *labels, const json_t *wanted)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)wanted, key, value)
        if (!json_equal(value, json_object_get(labels, key)))
            return false;
    return true;
}
