#include <microhttpd.h>

#include "daemon/gateway/api/api.h"

static unsigned status_of(const struct error *error)
{
    switch (error->kind) {
    case ERROR_UNAUTHENTICATED:
        return MHD_HTTP_UNAUTHORIZED;
    case ERROR_FORBIDDEN:
        return MHD_HTTP_FORBIDDEN;
    case ERROR_INVALID_REQUEST:
        return MHD_HTTP_BAD_REQUEST;
    case ERROR_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case ERROR_TOO_LARGE:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    default:
        return error->retryable ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_BAD_GATEWAY;
    }
}

void api_refuse(struct exchange *exchange, unsigned status, const struct error *error)
{
    if (error->kind == ERROR_UNAUTHENTICATED)
        exchange_add_header(exchange, "WWW-Authenticate", "Bearer");
    exchange_respond_json(
        exchange, status ? status : status_of(error),
        json_pack("{s:s, s:n, s:o}", "jsonrpc", "2.0", "id", "error", error_to_json(error)));
}
