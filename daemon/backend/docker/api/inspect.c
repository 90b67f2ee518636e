#include "daemon/backend/docker/api/inspect.h"

#include <string.h>

struct inspection {
    struct chain chain;
    struct docker *docker;
    enum owned_kind kind;
    char *name;
    inspect_fn *done;
};

static enum inspect_state state_of(const struct inspection *inspection, const json_t *container)
{
    const json_t *labels = json_object_get(json_object_get(container, "Config"), "Labels");
    const json_t *state = json_object_get(container, "State");
    const char *status = reply_string(state, "Status");

    if (!ownership_covers(&inspection->docker->ownership, inspection->kind, inspection->name,
                          labels))
        return INSPECT_ABSENT;
    /* A dead container is one whose removal failed half-way. */
    if (strcmp(status, "removing") == 0 || strcmp(status, "dead") == 0)
        return INSPECT_REMOVING;
    if (json_is_true(json_object_get(state, "Paused")))
        return INSPECT_PAUSED;
    return json_is_true(json_object_get(state, "Running")) ? INSPECT_RUNNING : INSPECT_STOPPED;
}

static struct error *check_reply(const struct engine_reply *reply)
{
    if (reply->status == REPLY_NOT_FOUND)
        return NULL;
    if (reply->error)
        return error_copy(reply->error);
    if (!json_is_object(json_object_get(reply->json, "State")) ||
        !json_is_object(json_object_get(reply->json, "Config")))
        return reply_lacks("the container's state");
    return NULL;
}

static void on_inspected(void *context, const struct engine_reply *reply)
{
    struct inspection *inspection = context;
    AUTO_ERROR struct error *error = check_reply(reply);

    inspection->done(inspection->chain.context, error, state_of(inspection, reply->json));
    chain_free(inspection);
}

struct job *inspect_container(struct docker *docker, enum owned_kind kind, const char *name,
                              inspect_fn *done, void *context)
{
    struct inspection *inspection = chain_new(sizeof(*inspection), NULL, NULL, context);

    inspection->docker = docker;
    inspection->kind = kind;
    inspection->name = chain_own(inspection, xstrdup(name));
    inspection->done = done;
    /* Not in ENGINE_LOOKUP: it waits for whatever else the engine is doing to that container. */
    inspection->chain.step =
        engine_ask(docker->engine, "GET", "/containers/{}/json", name, on_inspected, inspection);
    return &inspection->chain.job;
}

struct examination {
    struct chain chain;
    backend_examine_fn *done;
};

static void on_examined(void *context, const struct error *error, enum inspect_state state)
{
    static const enum backend_condition conditions[] = {
        [INSPECT_ABSENT] = BACKEND_REMOVED,  [INSPECT_REMOVING] = BACKEND_REMOVED,
        [INSPECT_STOPPED] = BACKEND_STOPPED, [INSPECT_PAUSED] = BACKEND_PAUSED,
        [INSPECT_RUNNING] = BACKEND_RUNNING,
    };
    struct examination *examination = context;

    examination->done(examination->chain.context, error, conditions[state]);
    chain_free(examination);
}

struct job *inspect_sandbox(struct backend *backend, const char *name, backend_examine_fn *done,
                            void *context)
{
    struct examination *examination = chain_new(sizeof(*examination), NULL, NULL, context);

    examination->done = done;
    examination->chain.step =
        inspect_container(docker_of(backend), OWNED_SANDBOX, name, on_examined, examination);
    return &examination->chain.job;
}
