#include "daemon/rpc/message/param.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/units.h"

#define MAX_NAME_SIZE 256
#define MAX_MODE 07777
#define MAX_EXACT_REAL 0x1p53

const char *const method_encodings[] = {"utf-8", "base64", "raw", NULL};

static const char *const descriptions[] = {
    [PARAM_BOOLEAN] = "true or false",
    [PARAM_STRING] = "a string",
    [PARAM_NAME] = "a string of 1 to 256 bytes",
    [PARAM_PATH] = "a string that is not empty",
    [PARAM_COUNT] = "a whole number, 0 or more",
    [PARAM_SHORT] = "a whole number from 1 to 65535",
    [PARAM_SIZE] = "a number of bytes, or a string such as \"512m\" or \"1.5GiB\"",
    [PARAM_SECONDS] = "a number of seconds, from 0 to a billion",
    [PARAM_MODE] = "an octal string, such as \"755\"",
    [PARAM_STRINGS] = "an array of strings",
    [PARAM_VARIABLES] = "an object of strings, whose names are not empty and have no `=`",
    [PARAM_LABELS] = "an object of strings",
    [PARAM_TERMINAL] = "an object of `rows` and `cols`, each from 1 to 65535",
    [PARAM_REQUEST] = "the id of a call, a string or a number",
    [PARAM_BYTES] = "a string",
    [PARAM_ANY] = "a value",
};

const struct param *param_find(const struct method *method, const char *name)
{
    static const struct param timeout = {"timeout", PARAM_SECONDS};

    for (const struct param *param = method->params; param && param->name; param++)
        if (strcmp(param->name, name) == 0)
            return param;
    return strcmp(name, timeout.name) == 0 ? &timeout : NULL;
}

const struct param *param_find_bytes(const struct method *method)
{
    for (const struct param *param = method->params; param && param->name; param++)
        if (param->type == PARAM_BYTES)
            return param;
    return NULL;
}

/* Some languages cannot write 3 but as 3.0. */
static bool read_count(const json_t *value, uint64_t *count)
{
    double real = json_number_value(value);

    if (real < 0 || !json_is_number(value) || (json_is_real(value) && real > MAX_EXACT_REAL))
        return false;
    *count = json_is_real(value) ? (uint64_t)real : (uint64_t)json_integer_value(value);
    return (double)*count == real;
}

static bool read_mode(const json_t *value, uint64_t *mode)
{
    const char *text = json_string_value(value);

    if (!text || !*text || text[strspn(text, "01234567")])
        return false;
    *mode = strtoull(text, NULL, 8);
    return *mode <= MAX_MODE;
}

bool param_number(enum param_type type, const json_t *value, uint64_t *number)
{
    if (type == PARAM_SIZE)
        return units_size_from_json(value, number);
    return type == PARAM_MODE ? read_mode(value, number) : read_count(value, number);
}

static bool is_choice(const json_t *value, const char *const *choices)
{
    for (; json_is_string(value) && *choices; choices++)
        if (strcmp(json_string_value(value), *choices) == 0)
            return true;
    return false;
}

static bool is_array_of_strings(const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!json_is_string(json_array_get(array, i)))
            return false;
    return json_is_array(array);
}

static bool is_object_of_strings(const json_t *object, bool are_variables)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)object, key, value)
        if (!json_is_string(value) || (are_variables && (!*key || strchr(key, '='))))
            return false;
    return json_is_object(object);
}

static bool is_short(const json_t *value)
{
    uint64_t count;

    return read_count(value, &count) && count > 0 && count <= UINT16_MAX;
}

bool param_accepts(const struct param *param, const json_t *value)
{
    uint64_t number;
    double seconds;

    switch (param->type) {
    case PARAM_BOOLEAN:
        return json_is_boolean(value);
    case PARAM_STRING:
    case PARAM_BYTES:
        return json_is_string(value);
    case PARAM_NAME:
        return json_string_length(value) > 0 && json_string_length(value) <= MAX_NAME_SIZE;
    case PARAM_PATH:
        return json_string_length(value) > 0;
    case PARAM_CHOICE:
        return is_choice(value, param->choices);
    case PARAM_COUNT:
    case PARAM_SIZE:
    case PARAM_MODE:
        return param_number(param->type, value, &number);
    case PARAM_SHORT:
        return is_short(value);
    case PARAM_SECONDS:
        return units_seconds_from_json(value, &seconds);
    case PARAM_STRINGS:
        return is_array_of_strings(value);
    case PARAM_VARIABLES:
    case PARAM_LABELS:
        return is_object_of_strings(value, param->type == PARAM_VARIABLES);
    case PARAM_TERMINAL:
        return json_object_size(value) == 2 && is_short(json_object_get(value, "rows")) &&
               is_short(json_object_get(value, "cols"));
    case PARAM_REQUEST:
        return json_is_string(value) || json_is_number(value);
    case PARAM_ANY:
        break;
    }
    return true;
}

static char *describe_choices(const char *const *choices)
{
    char *list = xasprintf("\"%s\"", *choices);

    while (*++choices) {
        AUTO_FREE char *before = list;

        list = xasprintf("%s%s\"%s\"", before, choices[1] ? ", " : " or ", *choices);
    }
    return list;
}

struct error *param_mistyped(const struct param *param)
{
    AUTO_FREE char *choices = param->type == PARAM_CHOICE ? describe_choices(param->choices) : NULL;

    return error_param(ERROR_INVALID_PARAMS, param->name, "`%s` must be %s", param->name,
                       choices ? choices : descriptions[param->type]);
}
