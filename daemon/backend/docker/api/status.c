#include "daemon/backend/docker/api/status.h"

#include "daemon/backend/docker/api/context.h"
#include "daemon/base/delay.h"

#define FRESH_SECONDS 1.0
#define PATIENCE_SECONDS 1.8

struct question {
    struct chain chain; /* its step is the ping, if one is needed */
    struct job *timer;
    struct engine *engine;
    backend_status_fn *done;
};

static void question_clear(void *chain)
{
    struct question *question = chain;

    job_cancel(question->timer);
}

static void finish(struct question *question, const struct error *problem)
{
    const struct traits *traits = engine_traits(question->engine);

    question->done(question->chain.context,
                   &(struct backend_status){problem, traits->version, traits->api_version});
    chain_free(question);
}

static void on_reply(void *context, const struct engine_reply *reply)
{
    finish(context, reply->error);
}

static void on_timer(void *context)
{
    struct question *question = context;
    AUTO_ERROR struct error *problem = NULL;

    question->timer = NULL;
    if (question->chain.step && !engine_heard_within(question->engine, PATIENCE_SECONDS))
        problem = endpoint_unavailable(engine_endpoint(question->engine), "it is hung or slow");
    job_cancel(TAKE(question->chain.step));
    finish(question, problem);
}

struct job *status_ask(struct backend *backend, backend_status_fn *done, void *context)
{
    const struct engine_request ping = {.lane = ENGINE_LOOKUP, .method = "GET", .path = "/_ping"};
    struct docker *docker = docker_of(backend);
    struct question *question = chain_new(sizeof(*question), question_clear, NULL, context);
    bool fresh = engine_heard_within(docker->engine, FRESH_SECONDS);

    question->chain.step = fresh ? NULL : engine_call(docker->engine, &ping, on_reply, question);
    question->timer = delay_start(docker->base, fresh ? 0 : PATIENCE_SECONDS, on_timer, question);
    question->engine = docker->engine;
    question->done = done;
    return &question->chain.job;
}
