#include "daemon/gateway/e2b/envd/envd.h"

#include <microhttpd.h>
#include <string.h>

#include "daemon/gateway/e2b/envd/failure.h"
#include "daemon/gateway/e2b/envd/services.h"

#define SIGNATURE_PREFIX "v1_"
/* That, and a SHA-256 hash in base64 with no padding. */
#define SIGNATURE_LENGTH 46

static void on_inspected(struct request *request, json_t *sandbox, const struct error *error)
{
    const char *state = json_string_value(json_object_get(sandbox, "state"));

    if (error)
        failure_send(request, error);
    else if (state && strcmp(state, "ready") != 0)
        request_refuse(request, error_new(ERROR_SANDBOX_LOST, "it is %s", state));
    else
        request_answer_empty(request, NULL);
}

static bool is_for(const struct exchange *exchange, const char *method, const char *path)
{
    return strcmp(exchange_method(exchange), method) == 0 &&
           (!path || strcmp(exchange_path(exchange), path) == 0);
}

/* A parameter with NUL reads as a missing one, which would mean another file or another user. */
static void serve_file(struct request *request, request_fn *serve)
{
    if (strstr(exchange_target(request->exchange), "%00"))
        request_refuse(request, error_new(ERROR_INVALID_PARAMS, "the query has a NUL in it"));
    else
        serve(request);
}

static bool serve_procedure(struct request *request)
{
    return connect_serve(request, process_procedures) ||
           connect_serve(request, filesystem_procedures) ||
           connect_serve(request, watcher_procedures);
}

static void route(struct request *request)
{
    const struct exchange *exchange = request->exchange;

    if (is_for(exchange, "GET", "/health"))
        request_try(request, "inspect", json_pack("{ss}", "task_id", request->target.task_id),
                    on_inspected);
    else if (is_for(exchange, "GET", "/files"))
        serve_file(request, download_serve);
    else if (is_for(exchange, "POST", "/files"))
        serve_file(request, upload_serve);
    else if (!is_for(exchange, "POST", NULL) || !serve_procedure(request))
        request_refuse(request,
                       error_new(ERROR_UNSUPPORTED, "of envd's API, only /health, /files and the "
                                                    "services for processes and files are served"));
}

static bool is_signature(const char *text)
{
    return text && strlen(text) == SIGNATURE_LENGTH &&
           strncmp(text, SIGNATURE_PREFIX, strlen(SIGNATURE_PREFIX)) == 0;
}

bool envd_refuse_signed_url(struct exchange *exchange, const struct target *target)
{
    if (target->key || (target->port && target->port != TARGET_ENVD_PORT) ||
        strcmp(exchange_path(exchange), "/files") != 0 ||
        !is_signature(exchange_parameter(exchange, "signature")))
        return false;

    AUTO_ERROR struct error *error = error_new(
        ERROR_UNSUPPORTED, "signed URLs are not served, since checking one needs the sandbox's "
                           "token, which is not stored; use files.read and files.write");
    refusal_send(exchange, 0, error);
    return true;
}

void envd_serve(struct upstreams *upstreams, struct exchange *exchange, const struct target *target)
{
    request_start(upstreams, exchange, target, route);
}
