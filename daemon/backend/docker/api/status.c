#include "daemon/backend/docker/api/status.h"

#include <stdlib.h>

#include "daemon/backend/docker/api/context.h"
#include "daemon/base/delay.h"

#define FRESH_SECONDS 1.0
#define PATIENCE_SECONDS 1.8

struct question {
    struct job job;
    struct job *call;
    struct job *timer;
    struct engine *engine;
    backend_status_fn *done;
    void *context;
};

static void question_free(struct job *job)
{
    struct question *question = (struct question *)job;

    job_cancel(question->call);
    job_cancel(question->timer);
    free(question);
}

static void finish(struct question *question, const struct error *problem)
{
    const struct traits *traits = engine_traits(question->engine);

    question->done(question->context,
                   &(struct backend_status){problem, traits->version, traits->api_version});
    question_free(&question->job);
}

static void on_reply(void *context, const struct engine_reply *reply)
{
    struct question *question = context;

    question->call = NULL;
    finish(question, reply->error);
}

static void on_timer(void *context)
{
    struct question *question = context;
    AUTO_ERROR struct error *problem = NULL;

    question->timer = NULL;
    if (question->call && !engine_heard_within(question->engine, PATIENCE_SECONDS))
        problem = endpoint_unavailable(engine_endpoint(question->engine), "it is hung or slow");
    job_cancel(TAKE(question->call));
    finish(question, problem);
}

struct job *status_ask(struct backend *backend, backend_status_fn *done, void *context)
{
    const struct engine_request ping = {.lane = ENGINE_LOOKUP, .method = "GET", .path = "/_ping"};
    struct docker *docker = docker_of(backend);
    struct question *question = xmalloc(sizeof(*question));
    bool fresh = engine_heard_within(docker->engine, FRESH_SECONDS);

    *question = (struct question){
        .job = {question_free},
        .call = fresh ? NULL : engine_call(docker->engine, &ping, on_reply, question),
        .timer = delay_start(docker->base, fresh ? 0 : PATIENCE_SECONDS, on_timer, question),
        .engine = docker->engine,
        .done = done,
        .context = context,
    };
    return &question->job;
}
