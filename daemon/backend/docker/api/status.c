#include "daemon/backend/docker/api/status.h"

#include "daemon/backend/docker/api/context.h"
#include "daemon/base/delay.h"

#define FRESH_SECONDS 1.0
#define TIMEOUT_SECONDS 1.8

struct query {
    struct chain chain; /* its step is the ping, if one is needed */
    struct job *timer;
    struct engine *engine;
    backend_status_fn *done;
};

static void query_clear(void *chain)
{
    struct query *query = chain;

    job_cancel(query->timer);
}

static void finish(struct query *query, const struct error *problem)
{
    const struct engine_features *features = engine_features(query->engine);

    query->done(query->chain.context,
                &(struct backend_status){problem, features->version, features->api_version,
                                         features->lacks_freezer, !features->lacks_groups});
    chain_free(query);
}

static void on_reply(void *context, const struct engine_reply *reply)
{
    finish(context, reply->error);
}

static void on_timer(void *context)
{
    struct query *query = context;
    AUTO_ERROR struct error *problem = NULL;

    query->timer = NULL;
    if (query->chain.step && !engine_heard_within(query->engine, TIMEOUT_SECONDS))
        problem = endpoint_unavailable(engine_endpoint(query->engine), "it is hung or slow");
    job_cancel(TAKE(query->chain.step));
    finish(query, problem);
}

struct job *status_ask(struct backend *backend, backend_status_fn *done, void *context)
{
    const struct engine_request ping = {.lane = ENGINE_LOOKUP, .method = "GET", .path = "/_ping"};
    struct docker *docker = docker_of(backend);
    struct query *query = chain_new(sizeof(*query), query_clear, NULL, context);
    bool fresh = engine_heard_within(docker->engine, FRESH_SECONDS);

    query->chain.step = fresh ? NULL : engine_call(docker->engine, &ping, on_reply, query);
    query->timer = delay_start(docker->base, fresh ? 0 : TIMEOUT_SECONDS, on_timer, query);
    query->engine = docker->engine;
    query->done = done;
    return &query->chain.job;
}
