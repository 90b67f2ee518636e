#include "daemon/gateway/e2b/interpreter/execution.h"

#include <microhttpd.h>
#include <string.h>

static const struct {
    const char *type;
    const char *field;
} formats[] = {
    {"text/plain", "text"},
    {"text/html", "html"},
    {"text/markdown", "markdown"},
    {"text/latex", "latex"},
    {"image/svg+xml", "svg"},
    {"image/png", "png"},
    {"image/jpeg", "jpeg"},
    {"application/pdf", "pdf"},
    {"application/json", "json"},
    {"application/javascript", "javascript"},
    {"application/vnd.sandboxd.table+json", "data"},
};

/*
 * Takes `event`. The response starts with the first, so that a refusal before it has its status.
 * It is all ASCII, since the SDKs also end a line at Unicode's own separators.
 */
static void send_event(struct request *request, const char *type, json_t *event)
{
    json_object_set_new(event, "type", json_string(type));

    AUTO_FREE char *line = xcheck(json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII));
    size_t length = strlen(line);

    json_decref(event);
    line[length] = '\n';
    exchange_start(request->exchange, MHD_HTTP_OK, "application/x-ndjson", EXCHANGE_UNKNOWN_SIZE);
    exchange_write(request->exchange, (struct bytes){(const uint8_t *)line, length + 1});
    if (exchange_is_full(request->exchange))
        session_set_paused(request->session, true);
}

static void send_output(struct request *request, const char *stream, json_t *text)
{
    send_event(
        request, stream,
        json_pack("{sO sI}", "text", text, "timestamp", (json_int_t)(timer_wall_clock() * 1e9)));
}

/* E2B shows a string without its quotes. */
static void unquote_text(json_t *event)
{
    const json_t *value = json_object_get(event, "text");
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);

    if (length >= 2 && (text[0] == '\'' || text[0] == '"') && text[length - 1] == text[0])
        json_object_set_new(event, "text", json_stringn(text + 1, length - 2));
}

static void send_result(struct request *request, json_t *params)
{
    json_auto_t *rest = xcheck(json_copy(json_object_get(params, "data")));
    json_t *event = json_pack("{sO}", "is_main_result", json_object_get(params, "main"));

    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        json_t *content = json_object_get(rest, formats[i].type);

        if (content)
            json_object_set(event, formats[i].field, content);
        json_object_del(rest, formats[i].type);
    }
    json_object_set(event, "extra", rest);
    unquote_text(event);
    send_event(request, "result", event);
}

static void on_notified(void *context, const char *method, json_t *params)
{
    if (strcmp(method, "output") == 0)
        send_output(context, json_string_value(json_object_get(params, "stream")),
                    json_object_get(params, "data"));
    else if (strcmp(method, "result") == 0)
        send_result(context, params);
}

static void on_done(void *context, json_t *result, const struct error *error)
{
    struct request *request = context;
    json_t *raised = json_object_get(result, "error");

    if (error) {
        request_refuse(request, error_copy(error));
        return;
    }
    if (json_is_true(json_object_get(result, "truncated"))) {
        json_auto_t *notice =
            json_string("sandboxd: part of a result was too large, and is left out\n");

        send_output(request, "stderr", notice);
    }
    if (json_is_object(raised))
        send_event(request, "error", json_copy(raised));
    send_event(request, "number_of_executions",
               json_pack("{sO}", "execution_count", json_object_get(result, "execution_count")));
    send_event(request, "end_of_execution", json_object());
    exchange_finish(request->exchange);
}

void execution_start(struct request *request, const char *context)
{
    static const struct session_call_handler handler = {on_done, .notified = on_notified};

    session_call(
        request->session, "run_code",
        json_pack("{ss ss sO so sb sb sb si}", "task_id", request->target.task_id, "context",
                  context, "code", json_object_get(request->body, "code"), "env",
                  target_variables(&request->target, json_object_get(request->body, "env_vars")),
                  "as_json", true, "stream", true, "stream_results", true, "timeout", 0),
        &handler, request);
}
