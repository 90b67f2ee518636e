#include "daemon/gateway/e2b/refusal.h"

#include <microhttpd.h>

/* The SDKs send a request again after 429, 502, 503 and 504. */
static unsigned status_of(const struct error *error)
{
    switch (error->kind) {
    case ERROR_PARSE_ERROR:
    case ERROR_INVALID_REQUEST:
    case ERROR_INVALID_PARAMS:
    case ERROR_FILE_ERROR:
        return MHD_HTTP_BAD_REQUEST;
    case ERROR_UNAUTHENTICATED:
        return MHD_HTTP_UNAUTHORIZED;
    case ERROR_FORBIDDEN:
        return MHD_HTTP_FORBIDDEN;
    case ERROR_TASK_NOT_FOUND:
    case ERROR_NOT_FOUND:
    case ERROR_IMAGE_NOT_FOUND:
    case ERROR_SANDBOX_LOST:
        return MHD_HTTP_NOT_FOUND;
    case ERROR_CONFLICT:
        return MHD_HTTP_CONFLICT;
    case ERROR_TOO_LARGE:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case ERROR_CAPACITY:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    case ERROR_UNSUPPORTED:
        return MHD_HTTP_NOT_IMPLEMENTED;
    default:
        return error->retryable ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

json_t *refusal_to_json(unsigned status, const struct error *error)
{
    return json_pack("{si ss}", "code", status ? status : status_of(error), "message",
                     error->message);
}

void refusal_send(struct exchange *exchange, unsigned status, const struct error *error)
{
    if (exchange_has_started(exchange)) {
        exchange_abort(exchange);
        return;
    }
    status = status ? status : status_of(error);
    if (status == MHD_HTTP_UNAUTHORIZED)
        exchange_add_header(exchange, "WWW-Authenticate", "Bearer");
    exchange_respond_json(exchange, status, refusal_to_json(status, error));
}
