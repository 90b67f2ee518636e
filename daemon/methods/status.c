#include <stdlib.h>

#include "daemon/config/policy.h"
#include "daemon/methods/service.h"
#include "protocol/text.h"

struct status {
    struct call *call;
    const struct service *service;
    struct backend_job *job;
};

static json_t *limits_of(const struct service *service, uid_t uid)
{
    const struct config *config = service->config;
    uint64_t share = policy_max_sandboxes(config, uid);
    json_t *limits = json_pack(
        "{sI sI sI}", "max_sandboxes", (json_int_t)config->max_sandboxes, "max_sandboxes_per_user",
        (json_int_t)(share < config->max_sandboxes ? share : config->max_sandboxes),
        "max_request_size", (json_int_t)config->max_request_size);

    json_object_update_new(limits, server_limits(service->server));
    return limits;
}

static void answer(struct status *status, const struct backend_status *engine)
{
    const struct pool *pool = status->service->pool;
    const struct error *problem = engine->problem;

    call_answer(status->call,
                json_pack("{ss s{sb so so ss*} sI sI so}", "version", SANDBOXD_VERSION, "engine",
                          "available", !problem, "version",
                          text_to_json(problem ? NULL : engine->version), "api_version",
                          text_to_json(problem ? NULL : engine->api_version), "problem",
                          problem ? problem->message : NULL, "sandboxes",
                          (json_int_t)pool_sandbox_count(pool), "warm",
                          (json_int_t)warm_ready_count(pool_warm(pool)), "limits",
                          limits_of(status->service, call_uid(status->call))));
}

static void on_engine_status(void *context, const struct backend_status *engine)
{
    struct status *status = context;

    status->job = NULL;
    answer(status, engine);
}

/* An engine that hangs is what this method is there to report. */
static void on_interrupt(void *state, enum call_interrupt why)
{
    struct status *status = state;
    AUTO_ERROR struct error *problem =
        error_new(ERROR_ENGINE_UNAVAILABLE, "the engine did not answer within this call's timeout");

    if (why == CALL_DEADLINE)
        answer(status, &(struct backend_status){.problem = problem});
    else
        call_fail(status->call, call_interrupt_error(status->call, why));
}

static void release(void *state)
{
    struct status *status = state;

    backend_cancel(status->job);
    free(status);
}

static struct call_status handle_status(struct call *call, void *context)
{
    static const struct call_handler handler = {.interrupt = on_interrupt, .release = release};
    const struct service *service = context;
    struct backend *backend = pool_backend(service->pool);
    struct status *status = xmalloc(sizeof(*status));

    *status = (struct status){.call = call, .service = service};
    status->job = backend->ops->status(backend, on_engine_status, status);
    return call_defer(call, &handler, status);
}

const struct method status_methods[] = {
    {.name = "status", .handle = handle_status, .always_admitted = true},
    {0},
};
