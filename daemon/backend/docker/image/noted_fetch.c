#include "daemon/backend/docker/image/noted_fetch.h"

#include "daemon/backend/docker/image/eviction.h"
#include "daemon/backend/docker/image/fetched_images.h"
#include "daemon/base/log.h"
#include "daemon/base/timer.h"

struct noted_fetch {
    struct chain chain;
    struct docker *docker;
    struct blocking_pool *blocking;
    struct fetch_spec spec;
    double began_at;
    json_t *before;
    char *id;
};

static void clear(void *chain)
{
    json_decref(((struct noted_fetch *)chain)->before);
}

static void on_listed_after(void *context, const struct engine_reply *reply)
{
    struct noted_fetch *fetch = context;
    json_auto_t *after = fetched_images_index(reply);

    if (fetch->before && after) {
        fetched_images_add(fetch->docker->fetched_images, fetch->id, fetch->before, after);
        eviction_review(fetch->docker->eviction);
    } else {
        log_warning("the engine did not list its images, so image_cache will not cover %s",
                    fetch->spec.name);
    }
    chain_finish(fetch, NULL);
}

/* The search that waits for the image meets any failure itself. */
static void on_inspected(void *context, const struct engine_reply *reply)
{
    struct noted_fetch *fetch = context;

    fetch->id = chain_own(fetch, xstrdup(reply_string(reply->json, "Id")));
    if (reply->error)
        chain_finish(fetch, NULL);
    else
        fetch->chain.step =
            fetched_images_ask(fetch->docker, ENGINE_LOOKUP, on_listed_after, fetch);
}

static void on_fetched(void *context, const struct error *error)
{
    struct noted_fetch *fetch = context;
    const struct engine_request request = {ENGINE_LOOKUP, "GET", "/images/{}/json",
                                           .names = {fetch->spec.name}};

    if (error)
        chain_finish(fetch, error);
    else
        fetch->chain.step = engine_call(fetch->docker->engine, &request, on_inspected, fetch);
}

static void on_logged(void *context)
{
    const struct noted_fetch *fetch = context;

    fetch->spec.logged(fetch->chain.context);
}

static void on_listed_before(void *context, const struct engine_reply *reply)
{
    struct noted_fetch *fetch = context;
    struct fetch_spec spec = fetch->spec;

    spec.logged = on_logged;
    fetch->before = fetched_images_index(reply);
    if (fetch->before)
        fetched_images_forget_missing(fetch->docker->fetched_images, fetch->before,
                                      fetch->began_at);
    if (reply->error && reply->error->kind == ERROR_ENGINE_UNAVAILABLE)
        chain_finish(fetch, reply->error);
    else
        fetch->chain.step = fetch_start(fetch->docker, fetch->blocking, &spec, on_fetched, fetch);
}

struct job *noted_fetch_start(struct docker *docker, struct blocking_pool *blocking,
                              const struct fetch_spec *spec, backend_done_fn *done, void *context)
{
    struct noted_fetch *fetch = chain_new(sizeof(*fetch), clear, done, context);

    fetch->docker = docker;
    fetch->blocking = blocking;
    fetch->spec = *spec;
    fetch->began_at = timer_wall_clock();
    fetch->chain.step = fetched_images_ask(docker, ENGINE_FOREGROUND, on_listed_before, fetch);
    return &fetch->chain.job;
}
