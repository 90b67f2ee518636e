#include "daemon/gateway/e2b/envd/envd.h"

#include "daemon/gateway/e2b/request.h"

static void refuse(struct request *request)
{
    request_refuse(request, error_new(ERROR_UNSUPPORTED, "commands and files are not served"));
}

void envd_serve(struct upstreams *upstreams, struct exchange *exchange, const struct target *target)
{
    request_start(upstreams, exchange, target, refuse);
}
