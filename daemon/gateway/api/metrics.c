#include <microhttpd.h>
#include <stdlib.h>

#include "daemon/gateway/api/api.h"
#include "daemon/gateway/upstream/session.h"

struct scrape {
    struct exchange *exchange;
    struct session *session;
};

static void on_metrics(void *context, json_t *result, const struct error *error)
{
    struct scrape *scrape = context;
    const json_t *text = json_object_get(result, "text");

    if (error)
        api_refuse(scrape->exchange, 0, error);
    else
        exchange_respond(
            scrape->exchange, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
            (struct bytes){(const uint8_t *)json_string_value(text), json_string_length(text)});
}

static void on_opened(void *context, const struct error *error)
{
    static const struct session_call_handler handler = {on_metrics};
    struct scrape *scrape = context;
    AUTO_ERROR struct error *untrusted = NULL;

    if (!error && !json_is_true(json_object_get(session_identity(scrape->session), "trusted")))
        error = untrusted =
            error_new(ERROR_FORBIDDEN, "/metrics needs a key that was made with `--trusted`");
    if (error)
        api_refuse(scrape->exchange, 0, error);
    else
        session_call(scrape->session, "metrics", json_object(), &handler, scrape);
}

static void on_ended(void *context)
{
    struct scrape *scrape = context;

    session_free(scrape->session);
    free(scrape);
}

void api_metrics(struct upstreams *upstreams, struct exchange *exchange)
{
    static const struct exchange_handler exchange_handler = {.ended = on_ended};
    static const struct session_handler session_handler = {on_opened};
    struct scrape *scrape = xmalloc(sizeof(*scrape));

    scrape->exchange = exchange;
    scrape->session =
        session_open(upstreams, exchange, exchange_bearer(exchange), &session_handler, scrape);
    exchange_attach(exchange, &exchange_handler, scrape);
}
