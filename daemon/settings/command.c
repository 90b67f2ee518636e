#include "daemon/settings/command.h"

#include <string.h>

#define MAX_WORD (64 * 1024) /* room for a script */

static struct error *parse_word(const char *name, const json_t *value, json_t **result)
{
    const char *text = json_string_value(value);

    if (!text || strlen(text) != json_string_length(value) || strlen(text) > MAX_WORD)
        return value_error(name, "takes strings of at most %d KiB, with no NUL", MAX_WORD / 1024);
    *result = value_share(value);
    return NULL;
}

const struct value_kind command_words = {SHAPE_SEQUENCE, parse_word};

/* An empty one takes a profile's away. */
static struct error *parse_line(const char *name, const json_t *value, json_t **result)
{
    if (!json_is_array(value) && !json_is_string(value))
        return value_error(name, "must be a string for the shell, or a list of words");
    if (json_array_size(value) > 0)
        return value_parse(&(struct key){name, &command_words}, value, result);
    if (json_string_length(value) > 0)
        return parse_word(name, value, result);
    *result = json_null();
    return NULL;
}

const struct value_kind command_line = {SHAPE_TEXT, parse_line};

static struct error *check_allowed(const struct settings *settings, const char *name)
{
    const json_t *command = settings_value(settings, name);
    const json_t *program = json_array_get(command, 0);

    if (json_is_string(command) || (program && !value_list_has(settings->allow_commands, program)))
        return error_param(ERROR_FORBIDDEN, name,
                           "`%s` must be a list of words that starts with one of `allow_commands`",
                           name);
    return NULL;
}

struct error *command_check_settings(const struct settings *settings)
{
    if (!settings->allow_commands)
        return NULL;

    struct error *error = check_allowed(settings, "entrypoint");

    /* An image's entrypoint may be none, or may run its arguments. */
    if (!error && json_array_size(settings->entrypoint) == 0)
        error = check_allowed(settings, "entrypoint_args");
    return error ? error : check_allowed(settings, "ready_command");
}
