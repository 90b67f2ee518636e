#include <microhttpd.h>
#include <stdlib.h>

#include "daemon/gateway/api/api.h"

struct health {
    struct exchange *exchange;
    struct upstream *probe;
};

static void on_opened(void *context, const struct error *error)
{
    struct health *health = context;

    if (error)
        exchange_respond_text(health->exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
                              "the daemon does not answer");
    else
        exchange_respond_text(health->exchange, MHD_HTTP_OK, "ok");
}

static void on_ended(void *context)
{
    struct health *health = context;

    upstream_free(health->probe);
    free(health);
}

void api_health(struct upstreams *upstreams, struct exchange *exchange)
{
    static const struct exchange_handler exchange_handler = {.ended = on_ended};
    static const struct upstream_handler probe_handler = {.opened = on_opened};
    struct health *health = xmalloc(sizeof(*health));

    *health = (struct health){exchange, upstream_probe(upstreams, &probe_handler, health)};
    exchange_attach(exchange, &exchange_handler, health);
}
