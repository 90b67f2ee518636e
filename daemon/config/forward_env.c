#include "daemon/config/forward_env.h"

#include <stdlib.h>

#include "daemon/config/env_file.h"

static struct error *take_from_environment(const char *name, const char *text, json_t *variables)
{
    json_t *value = json_string(text);

    if (!value)
        return error_new(ERROR_INVALID_PARAMS,
                         "`%s` in the daemon's environment is not valid UTF-8: correct it, or "
                         "leave it out of `forward_env`",
                         name);
    json_object_set_new(variables, name, value);
    return NULL;
}

/* `*file` is NULL until a name needs it. */
static struct error *take_from_file(const char *name, const char *path, json_t **file,
                                    json_t *variables)
{
    struct error *error = *file ? NULL : env_file_read(path, file);
    json_t *value = json_object_get(*file, name);

    if (value)
        json_object_set(variables, name, value);
    return error;
}

struct error *forward_variables(const char *env_file, const json_t *names, json_t **variables)
{
    json_auto_t *found = xcheck(json_object());
    json_auto_t *file = NULL;

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const char *text = getenv(name);
        struct error *error = NULL;

        if (text)
            error = take_from_environment(name, text, found);
        else if (env_file)
            error = take_from_file(name, env_file, &file, found);
        if (error)
            return error_with(error, "param", json_string("forward_env"));
    }
    *variables = TAKE(found);
    return NULL;
}

static struct error *look_up(const void *wanted, json_t **variables)
{
    return forward_variables(json_string_value(json_array_get(wanted, 0)),
                             json_array_get(wanted, 1), variables);
}

struct job *forward_variables_start(struct blocking_pool *pool, const char *env_file,
                                    const json_t *names, blocking_job_done_fn *done, void *context)
{
    for (size_t i = 0; env_file && i < json_array_size(names); i++)
        if (!getenv(json_string_value(json_array_get(names, i))))
            return blocking_job_thread(pool, look_up,
                                       json_pack("[oO]", json_string_nocheck(env_file), names),
                                       "the `env_file`", done, context);
    return NULL;
}
