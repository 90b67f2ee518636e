#include "daemon/backend/docker/api/inspect.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/backend/docker/api/engine.h"

struct inspection {
    struct job job;
    struct job *step;
    struct docker *docker;
    enum owned_kind kind;
    char *name;
    inspect_fn *done;
    void *context;
};

static void inspection_free(struct job *job)
{
    struct inspection *inspection = (struct inspection *)job;

    job_cancel(inspection->step);
    free(inspection->name);
    free(inspection);
}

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

    inspection->step = NULL;
    inspection->done(inspection->context, error, state_of(inspection, reply->json));
    inspection_free(&inspection->job);
}

struct job *inspect_container(struct docker *docker, enum owned_kind kind, const char *name,
                              inspect_fn *done, void *context)
{
    struct inspection *inspection = xmalloc(sizeof(*inspection));
    /* Not a look-up: it waits for whatever else the engine is doing to that container. */
    const struct engine_request request = {
        .lane = ENGINE_FOREGROUND,
        .method = "GET",
        .path = "/containers/{}/json",
        .names = {name},
    };

    *inspection = (struct inspection){
        .job = {inspection_free},
        .step = engine_call(docker->engine, &request, on_inspected, inspection),
        .docker = docker,
        .kind = kind,
        .name = xstrdup(name),
        .done = done,
        .context = context,
    };
    return &inspection->job;
}

struct examination {
    struct job job;
    struct job *step;
    backend_examine_fn *done;
    void *context;
};

static void examination_free(struct job *job)
{
    struct examination *examination = (struct examination *)job;

    job_cancel(examination->step);
    free(examination);
}

static void on_examined(void *context, const struct error *error, enum inspect_state state)
{
    static const enum backend_condition conditions[] = {
        [INSPECT_ABSENT] = BACKEND_REMOVED,  [INSPECT_REMOVING] = BACKEND_REMOVED,
        [INSPECT_STOPPED] = BACKEND_STOPPED, [INSPECT_PAUSED] = BACKEND_PAUSED,
        [INSPECT_RUNNING] = BACKEND_RUNNING,
    };
    struct examination *examination = context;

    examination->step = NULL;
    examination->done(examination->context, error, conditions[state]);
    examination_free(&examination->job);
}

struct job *inspect_sandbox(struct backend *backend, const char *name, backend_examine_fn *done,
                            void *context)
{
    struct examination *examination = xmalloc(sizeof(*examination));

    *examination = (struct examination){
        .job = {examination_free},
        .step =
            inspect_container(docker_of(backend), OWNED_SANDBOX, name, on_examined, examination),
        .done = done,
        .context = context,
    };
    return &examination->job;
}
