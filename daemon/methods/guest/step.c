#include "daemon/methods/guest/step.h"

#include <string.h>

#include "daemon/sandbox/env.h"
#include "protocol/message.h"

static bool is_command(const struct step *step)
{
    return step->operation == 0 || step->operation == OPERATION_EXEC;
}

bool step_is_missing(const struct outcome *outcome)
{
    const char *name =
        outcome->error ? json_string_value(json_object_get(outcome->error->data, "errno")) : NULL;

    return name && (strcmp(name, "ENOENT") == 0 || strcmp(name, "ENOTDIR") == 0);
}

uint64_t step_max_output(const struct step *step)
{
    return step->max_output > 0 ? step->max_output : STEP_DEFAULT_MAX_OUTPUT;
}

bool step_has_input(const struct step *step)
{
    return step->operation == OPERATION_WRITE_FILE || (is_command(step) && step->input.size > 0);
}

static struct error *put_command(struct buffer *request, const struct step *step,
                                 const struct sandbox *sandbox)
{
    struct error *error = env_put_forwarded(request, sandbox_lease(sandbox)->settings,
                                            sandbox_config(sandbox)->env_file);
    if (error)
        return error;
    message_put_number(request, FIELD_OPERATION, OPERATION_EXEC);
    for (const char *const *word = step->argv; *word; word++)
        message_put_string(request, FIELD_ARGUMENT, *word);
    for (size_t i = 0; i < json_array_size(step->arguments); i++)
        message_put_string(request, FIELD_ARGUMENT,
                           json_string_value(json_array_get(step->arguments, i)));
    message_put_string(request, FIELD_CWD, step->cwd);
    message_put_string(request, FIELD_SESSION, step->session);
    env_put(request, step->env);
    if (step_has_input(step))
        message_put_number(request, FIELD_INPUT, 1);
    if (step->merge_stderr)
        message_put_number(request, FIELD_MERGE_STDERR, 1);
    return NULL;
}

static void put_file_operation(struct buffer *request, const struct step *step)
{
    message_put_number(request, FIELD_OPERATION, step->operation);
    message_put_string(request, FIELD_PATH, step->path);
    if (step->mode != 0)
        message_put_number(request, FIELD_MODE, step->mode);
    if (step->operation == OPERATION_REMOVE)
        message_put_number(request, FIELD_RECURSIVE, 1);
    if (step->operation == OPERATION_LIST_DIR)
        message_put_number(request, FIELD_LENGTH, 1);
}

struct error *step_put(struct buffer *request, const struct step *step,
                       const struct sandbox *sandbox)
{
    message_put_string(request, FIELD_USER, step->user);
    if (!step->streams)
        message_put_number(request, FIELD_MAX_OUTPUT, step_max_output(step));
    if (is_command(step))
        return put_command(request, step, sandbox);
    put_file_operation(request, step);
    return NULL;
}
