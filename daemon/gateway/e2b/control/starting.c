/* The requests that give a client sandboxes to use: create, fork and connect. */
#include <microhttpd.h>
#include <string.h>

#include "daemon/gateway/e2b/control/network.h"
#include "daemon/gateway/e2b/control/routes.h"
#include "daemon/gateway/e2b/control/sandbox_info.h"
#include "daemon/gateway/e2b/control/template.h"
#include "daemon/gateway/e2b/control/tokens.h"
#include "daemon/gateway/e2b/new_id.h"

#define DEFAULT_TTL 300.0
#define MAX_FORKS 100

static double ttl_of(const struct request *request)
{
    double timeout = json_number_value(json_object_get(request->body, "timeout"));

    return timeout > 0 ? timeout : DEFAULT_TTL;
}

/* Create. Its `notes` are the parameters of the call. */

static struct error *check_served(const json_t *body)
{
    static const char *const names[] = {"iam", "mcp", "pausedRetentionSeconds", "volumeMounts"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json_t *value = json_object_get(body, names[i]);

        if (json_is_number(value) || json_object_size(value) + json_array_size(value) > 0)
            return error_new(ERROR_UNSUPPORTED, "`%s` is not served by sandboxd: leave it out",
                             names[i]);
    }
    return NULL;
}

/* A create that is sent again finds the sandbox that the first one made. */
static json_t *choose_id(const struct request *request)
{
    const char *key = exchange_header(request->exchange, "Idempotency-Key");
    const json_t *caller = json_object_get(session_identity(request->session), "caller");

    return key && *key ? new_id_from(json_string_value(caller), key) : new_id();
}

static json_t *create_params(const struct request *request)
{
    const json_t *body = request->body, *memory = json_object_get(body, "memoryMB");
    const char *parking = NULL;

    if (json_is_true(json_object_get(body, "autoPause")))
        parking = json_is_false(json_object_get(body, "autoPauseMemory")) ? "stop" : "pause";
    return json_pack("{so sf ss ss* sO* sO* sO* so*}", "task_id", choose_id(request), "ttl",
                     ttl_of(request), "on_ttl", parking ? parking : "remove", "on_idle", parking,
                     "labels", json_object_get(body, "metadata"), "env",
                     json_object_get(body, "envVars"), "cpus", json_object_get(body, "cpuCount"),
                     "memory", memory ? json_sprintf("%.0fm", json_number_value(memory)) : NULL);
}

static bool is_about(const struct error *error, enum error_kind kind, const char *param)
{
    const char *own = error ? json_string_value(json_object_get(error->data, "param")) : NULL;

    return own && error->kind == kind && strcmp(own, param) == 0;
}

static void on_created(struct request *request, json_t *sandbox, const struct error *error)
{
    json_t *params = request->notes;

    if (is_about(error, ERROR_NOT_FOUND, "snapshot") && !json_object_get(params, "profile")) {
        json_object_set(params, "profile", json_object_get(params, "snapshot"));
        json_object_del(params, "snapshot");
        request_try(request, "create", json_incref(params), on_created);
    } else if (is_about(error, ERROR_INVALID_PARAMS, "profile")) {
        request_refuse(request, error_new(ERROR_NOT_FOUND,
                                          "template not found: you have no such snapshot, and %s",
                                          error->message));
    } else if (error) {
        request_refuse(request, error_copy(error));
    } else {
        tokens_grant(request, MHD_HTTP_CREATED, sandbox);
    }
}

void control_create(struct request *request)
{
    const char *template = json_string_value(json_object_get(request->body, "templateID"));
    struct error *error = template ? check_served(request->body)
                                   : error_new(ERROR_INVALID_PARAMS, "`templateID` is missing");

    if (error || (error = network_read(request->body, request->notes))) {
        request_refuse(request, error);
        return;
    }

    AUTO_FREE char *name = template_resolve(template);
    json_object_update_new(request->notes, create_params(request));
    /* In E2B only the timeout ends a sandbox, but the policy lets nobody else ask for that. */
    if (json_is_true(json_object_get(session_identity(request->session), "trusted")))
        json_object_set_new(request->notes, "idle_timeout", json_integer(0));
    json_object_set_new(request->notes, template_is_default(template) ? "profile" : "snapshot",
                        json_string(name));
    request_try(request, "create", json_incref(request->notes), on_created);
}

/* Fork. */

static void on_forked(struct request *request, json_t *result)
{
    tokens_grant_each(request, json_object_get(result, "sandboxes"));
}

void control_fork(struct request *request)
{
    const json_t *given = json_object_get(request->body, "count");
    json_int_t count = given ? json_integer_value(given) : 1;

    if (count < 1 || count > MAX_FORKS) {
        request_refuse(request,
                       error_new(ERROR_INVALID_PARAMS,
                                 "`count` must be a whole number from 1 to %d", MAX_FORKS));
        return;
    }

    json_t *ids = xcheck(json_array());
    while (count-- > 0)
        json_array_append_new(ids, new_id());
    request_call(
        request, "fork",
        json_pack("{so ss sf}", "task_ids", ids, "task_id", request->id, "ttl", ttl_of(request)),
        on_forked);
}

/* Connect. */

static void answer_running(struct request *request, json_t *sandbox)
{
    tokens_grant(request, MHD_HTTP_OK, sandbox);
}

static void answer_resumed(struct request *request, json_t *sandbox)
{
    tokens_grant(request, MHD_HTTP_CREATED, sandbox);
}

static void resume(struct request *request, json_t *sandbox)
{
    (void)sandbox;
    request_call(request, "resume", json_pack("{ss}", "task_id", request->id), answer_resumed);
}

static void reboot_or_resume(struct request *request, json_t *sandbox)
{
    if (json_is_false(json_object_get(request->body, "memory")))
        request_call(request, "stop", json_pack("{ss}", "task_id", request->id), resume);
    else
        resume(request, sandbox);
}

/* A connect never shortens a running sandbox's life, and gives no end to one that has none. */
static void renew(struct request *request, json_t *sandbox)
{
    bool is_paused = strcmp(sandbox_info_state(sandbox), "paused") == 0;
    bool has_ttl = json_number_value(sandbox_info_setting(sandbox, "ttl")) > 0;
    request_step_fn *next = is_paused ? reboot_or_resume : answer_running;

    if (has_ttl && (is_paused || sandbox_info_time_left(sandbox) < ttl_of(request)))
        request_call(request, "update",
                     json_pack("{ss sf}", "task_id", request->id, "ttl", ttl_of(request)), next);
    else
        next(request, sandbox);
}

void control_connect(struct request *request)
{
    if (json_object_get(request->body, "cpuCount") || json_object_get(request->body, "memoryMB"))
        request_refuse(request, error_new(ERROR_UNSUPPORTED,
                                          "a sandbox keeps its CPUs and memory: take a snapshot, "
                                          "and create a sandbox of the new size from that"));
    else
        sandbox_info_fetch(request, renew);
}
