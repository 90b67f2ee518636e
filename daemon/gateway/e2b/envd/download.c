/* GET /files: a file's content, as it is read. */
#include <microhttpd.h>

#include "daemon/gateway/e2b/envd/entry.h"
#include "daemon/gateway/e2b/envd/failure.h"
#include "daemon/gateway/e2b/envd/services.h"

/* Whatever the file holds, a browser must not run it with the gateway's origin. */
static void start_response(struct exchange *exchange)
{
    exchange_add_header(exchange, "X-Content-Type-Options", "nosniff");
    exchange_start(exchange, MHD_HTTP_OK, "application/octet-stream", EXCHANGE_UNKNOWN_SIZE);
}

static void on_content(void *context, const char *stream, struct bytes bytes)
{
    struct request *request = context;

    (void)stream;
    start_response(request->exchange);
    exchange_write(request->exchange, bytes);
    if (exchange_is_full(request->exchange))
        session_set_paused(request->session, true);
}

static void on_read(void *context, json_t *result, const struct error *error)
{
    struct request *request = context;

    (void)result;
    if (error) {
        failure_send(request, error);
        return;
    }
    start_response(request->exchange);
    exchange_finish(request->exchange);
}

void download_serve(struct request *request)
{
    static const struct session_call_handler handler = {on_read, on_content};
    json_t *params = entry_params(exchange_parameter(request->exchange, "path"),
                                  exchange_parameter(request->exchange, "username"));

    json_object_update_new(params, json_pack("{ss sb ss si}", "task_id", request->target.task_id,
                                             "stream", true, "encoding", "raw", "timeout", 0));
    session_call(request->session, "read_file", params, &handler, request);
}
