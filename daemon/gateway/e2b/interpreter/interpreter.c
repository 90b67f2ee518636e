#include "daemon/gateway/e2b/interpreter/interpreter.h"

#include <microhttpd.h>
#include <string.h>

#include "daemon/gateway/e2b/interpreter/execution.h"
#include "daemon/gateway/e2b/new_id.h"

#define DEFAULT_CONTEXT "default"

static const char *field(const struct request *request, const char *name)
{
    return json_string_value(json_object_get(request->body, name));
}

/* False if it has refused the request. */
static bool accept_language(struct request *request)
{
    const char *language = field(request, "language");

    if (!language || !*language || strcasecmp(language, "python") == 0)
        return true;
    request_refuse(request, error_new(ERROR_UNSUPPORTED, "run_code serves only Python: run other "
                                                         "languages with `commands.run`"));
    return false;
}

/* Contexts. Those that were made for another user than the sandbox's own are not E2B's. */

static void list_contexts(struct request *request, request_step_fn *step)
{
    request_call(request, "list_contexts", json_pack("{ss}", "task_id", request->target.task_id),
                 step);
}

static json_t *naming(const struct request *request, const char *context)
{
    return json_pack("{ss ss}", "context", context, "task_id", request->target.task_id);
}

static bool is_default(const char *id)
{
    return strcmp(id, DEFAULT_CONTEXT) == 0;
}

/* In E2B, the default context is there from the start, so it comes first. */
static json_t *describe_all(const json_t *result)
{
    const json_t *contexts = json_object_get(result, "contexts");
    json_t *descriptions = xcheck(json_array());

    for (size_t i = 0; i < json_array_size(contexts); i++) {
        const json_t *context = json_array_get(contexts, i);
        const char *id = json_string_value(json_object_get(context, "context"));

        if (json_is_null(json_object_get(context, "user")))
            json_array_insert_new(descriptions, is_default(id) ? 0 : json_array_size(descriptions),
                                  json_pack("{ss ss sO}", "id", id, "language", "python", "cwd",
                                            json_object_get(context, "cwd")));
    }
    return descriptions;
}

/* A new reference, or NULL. */
static json_t *describe_one(const json_t *result, const char *id)
{
    json_auto_t *all = describe_all(result);

    for (size_t i = 0; i < json_array_size(all); i++)
        if (strcmp(json_string_value(json_object_get(json_array_get(all, i), "id")), id) == 0)
            return json_incref(json_array_get(all, i));
    return NULL;
}

static void refuse_missing(struct request *request)
{
    request_refuse(request, error_new(ERROR_NOT_FOUND, "the sandbox has no such context"));
}

static void start_context(struct request *request, const char *id, request_step_fn *step)
{
    request_call(request, "run_code",
                 json_pack("{ss ss ss* ss}", "context", id, "code", "", "cwd",
                           field(request, "cwd"), "task_id", request->target.task_id),
                 step);
}

static const char *created_id(const struct request *request)
{
    return json_string_value(json_object_get(request->notes, "id"));
}

static void answer_created(struct request *request, json_t *result)
{
    json_t *context = describe_one(result, created_id(request));

    if (context)
        exchange_respond_json(request->exchange, MHD_HTTP_OK, context);
    else
        refuse_missing(request);
}

static void on_created(struct request *request, json_t *result)
{
    (void)result;
    list_contexts(request, answer_created);
}

static void create_context(struct request *request)
{
    json_object_set_new(request->notes, "id", new_id());
    if (accept_language(request))
        start_context(request, created_id(request), on_created);
}

static void answer_all(struct request *request, json_t *result)
{
    exchange_respond_json(request->exchange, MHD_HTTP_OK, describe_all(result));
}

static void on_default_started(struct request *request, json_t *result)
{
    (void)result;
    list_contexts(request, answer_all);
}

static void answer_with_default(struct request *request, json_t *result)
{
    json_auto_t *found = describe_one(result, DEFAULT_CONTEXT);

    if (found)
        answer_all(request, result);
    else
        start_context(request, DEFAULT_CONTEXT, on_default_started);
}

static void get_contexts(struct request *request)
{
    list_contexts(request, answer_with_default);
}

/* A default context that has not started is as good as new. */
static void on_reset(struct request *request, json_t *result, const struct error *error)
{
    if (error && !(error->kind == ERROR_NOT_FOUND && is_default(request->id)))
        request_refuse(request, error_copy(error));
    else
        request_answer_empty(request, result);
}

static void restart_context(struct request *request)
{
    request_try(request, "restart_context", naming(request, request->id), on_reset);
}

static void remove_context(struct request *request)
{
    request_try(request, "remove_context", naming(request, request->id), on_reset);
}

/* Code. */

/* `run_code` would start a context of any name. */
static void execute_if_listed(struct request *request, json_t *result)
{
    json_auto_t *found = describe_one(result, field(request, "context_id"));

    if (found)
        execution_start(request, field(request, "context_id"));
    else
        refuse_missing(request);
}

static void execute(struct request *request)
{
    const char *id = field(request, "context_id");

    if (!accept_language(request))
        return;
    if (!field(request, "code"))
        request_refuse(request, error_new(ERROR_INVALID_PARAMS, "`code` is missing"));
    else if (id && *id && !is_default(id))
        list_contexts(request, execute_if_listed);
    else
        execution_start(request, DEFAULT_CONTEXT);
}

static void answer_healthy(struct request *request, json_t *result)
{
    (void)result;
    exchange_respond_json(request->exchange, MHD_HTTP_OK, json_string("OK"));
}

static void check_health(struct request *request)
{
    list_contexts(request, answer_healthy);
}

void interpreter_serve(struct request *request)
{
    static const struct request_route routes[] = {
        {"POST", "/execute", execute},
        {"POST", "/contexts", create_context},
        {"GET", "/contexts", get_contexts},
        {"POST", "/contexts/*/restart", restart_context},
        {"DELETE", "/contexts/*", remove_context},
        {"GET", "/health", check_health},
        {0},
    };
    static const struct request_field fields[] = {
        {"code", JSON_STRING},     {"context_id", JSON_STRING}, {"cwd", JSON_STRING},
        {"env_vars", JSON_OBJECT}, {"language", JSON_STRING},   {0},
    };

    if (!request_route(request, routes, fields))
        request_refuse(request,
                       error_new(ERROR_NOT_FOUND, "the code interpreter has no such path"));
}
