#include "daemon/settings/kinds.h"

#include <string.h>

#define MIN_CPUS 0.01 /* the engine's */
#define MAX_CPUS 1e6
#define MIN_MEMORY (UINT64_C(8) << 20)
#define MIN_DISK (UINT64_C(1) << 20)
#define MAX_SIZE (UINT64_C(1) << 60)
#define MIN_PIDS 8 /* the runtime's threads count while it starts the container */
#define MAX_PIDS (UINT64_C(1) << 22)
#define MAX_SECURITY_OPT (64 * 1024) /* room for a seccomp profile */

static struct error *parse_pull(const char *name, const json_t *value, json_t **result)
{
    static const char *const choices[] = {"missing", "always", "never", NULL};

    return value_parse_choice(name, value, choices, result);
}

static struct error *parse_scratch(const char *name, const json_t *value, json_t **result)
{
    static const char *const choices[] = {"disk", "memory", NULL};

    return value_parse_choice(name, value, choices, result);
}

static struct error *parse_on_idle(const char *name, const json_t *value, json_t **result)
{
    static const char *const choices[] = {"remove", "pause", "stop", NULL};

    return value_parse_choice(name, value, choices, result);
}

static struct error *parse_shm_size(const char *name, const json_t *value, json_t **result)
{
    return value_parse_size(name, value,
                            (struct value_range){SETTING_MIN_SHM_SIZE, MAX_SIZE, false}, result);
}

static struct error *parse_memory(const char *name, const json_t *value, json_t **result)
{
    return value_parse_size(name, value, (struct value_range){MIN_MEMORY, MAX_SIZE, true}, result);
}

static struct error *parse_disk(const char *name, const json_t *value, json_t **result)
{
    return value_parse_size(name, value, (struct value_range){MIN_DISK, MAX_SIZE, true}, result);
}

static struct error *parse_pids(const char *name, const json_t *value, json_t **result)
{
    return value_parse_count(name, value, (struct value_range){MIN_PIDS, MAX_PIDS, true}, result);
}

static struct error *parse_cpus(const char *name, const json_t *value, json_t **result)
{
    double cpus = json_number_value(value);

    if (!json_is_number(value) || (cpus != 0 && (cpus < MIN_CPUS || cpus > MAX_CPUS)))
        return value_error(name, "must be a number from %.2f to %.0f, or 0 for no limit", MIN_CPUS,
                           MAX_CPUS);
    *result = value_new_number(cpus);
    return NULL;
}

static struct error *parse_network(const char *name, const json_t *value, json_t **result)
{
    if (json_is_boolean(value)) {
        *result = value_new_text(json_is_true(value) ? "bridge" : "none");
        return NULL;
    }

    const char *text;
    AUTO_ERROR struct error *error = value_get_text(name, value, &text);
    if (error || !value_is_name(text))
        return value_error(name, "must be `none`, `bridge`, a network's name, true or false");

    /* The configuration and a command line have only text. */
    *result = value_new_text(!strcmp(text, "true")    ? "bridge"
                             : !strcmp(text, "false") ? "none"
                                                      : text);
    return NULL;
}

static bool starts_security_opt(const char *piece)
{
    size_t length = strspn(piece, VALUE_LOWER "-");

    return length > 0 && (piece[length] == '=' || piece[length] == ':' ||
                          !strncmp(piece, "no-new-privileges", strlen("no-new-privileges")));
}

static struct error *parse_security_opt(const char *name, const json_t *value, json_t **result)
{
    const char *text = json_string_value(value);

    if (!text || strlen(text) != json_string_length(value) || strlen(text) > MAX_SECURITY_OPT ||
        !starts_security_opt(text))
        return value_error(name, "takes options such as `apparmor=PROFILE`, each of at most %d KiB",
                           MAX_SECURITY_OPT / 1024);
    *result = value_share(value);
    return NULL;
}

static struct error *parse_command(const char *name, const json_t *value, json_t **result)
{
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error)
        return error;
    if (strcmp(text, "[") != 0 && strpbrk(text, " ,;\"'[]*"))
        return value_error(name, "cannot take `%s`: each item is the exact name of one program",
                           text);
    *result = value_share(value);
    return NULL;
}

const struct value_kind setting_kind_pull = {SHAPE_TEXT, parse_pull};
const struct value_kind setting_kind_scratch = {SHAPE_TEXT, parse_scratch};
const struct value_kind setting_kind_on_idle = {SHAPE_TEXT, parse_on_idle};
const struct value_kind setting_kind_shm_size = {SHAPE_WHOLE, parse_shm_size};
const struct value_kind setting_kind_security_opt = {SHAPE_SEQUENCE, parse_security_opt,
                                                     starts_security_opt};
const struct value_kind setting_kind_cpus = {SHAPE_NUMBER, parse_cpus};
const struct value_kind setting_kind_memory = {SHAPE_WHOLE, parse_memory};
const struct value_kind setting_kind_pids = {SHAPE_WHOLE, parse_pids};
const struct value_kind setting_kind_disk = {SHAPE_WHOLE, parse_disk};
const struct value_kind setting_kind_network = {SHAPE_TEXT, parse_network};
const struct value_kind setting_kind_commands = {SHAPE_SET, parse_command};
