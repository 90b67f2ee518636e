#include <stdlib.h>

#include "daemon/methods/service/requested_settings.h"

struct prewarm {
    struct call *call;
    struct pool *pool;
    struct requested_settings requested;
    struct warm_wait *wait;
};

static void on_warm(void *context, const struct error *error, size_t ready)
{
    struct prewarm *prewarm = context;

    if (error)
        call_fail(prewarm->call, requested_settings_explain(&prewarm->requested, error));
    else
        call_answer(prewarm->call, json_pack("{sI}", "ready", (json_int_t)ready));
}

static struct error *keep_warm(void *context)
{
    struct prewarm *prewarm = context;
    json_auto_t *request = requested_settings_note(&prewarm->requested);
    struct error *error = warm_pool_keep(
        pool_warm(prewarm->pool), call_caller(prewarm->call), prewarm->requested.settings, request,
        call_number(prewarm->call, "count", 1), on_warm, prewarm, &prewarm->wait);

    if (!error && call_boolean(prewarm->call, "cleanup_on_disconnect", false))
        warm_wait_tie(prewarm->wait, call_watch_connection(prewarm->call));
    return error;
}

static void release(void *state)
{
    struct prewarm *prewarm = state;

    warm_wait_drop(prewarm->wait);
    requested_settings_clear(&prewarm->requested);
    free(prewarm);
}

struct call_status method_prewarm(struct call *call, void *context)
{
    static const struct call_handler handler = {.release = release};
    const struct service *service = context;
    struct prewarm *prewarm = xmalloc(sizeof(*prewarm));
    struct error *error;

    *prewarm = (struct prewarm){.call = call, .pool = service->pool};
    if ((error = requested_settings_from_call(service, call, &prewarm->requested, keep_warm,
                                              prewarm))) {
        release(prewarm);
        return call_fail(call, error);
    }
    return call_defer(call, &handler, prewarm);
}
