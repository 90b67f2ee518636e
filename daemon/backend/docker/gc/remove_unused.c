#include "daemon/backend/docker/gc/remove_unused.h"

#include <stdlib.h>

#include "daemon/backend/docker/api/engine.h"
#include "daemon/backend/docker/api/list.h"
#include "daemon/backend/docker/api/remove.h"
#include "daemon/backend/docker/gc/helper_containers.h"

struct sweep {
    struct job job;
    struct job *step;
    struct docker *docker;
    enum owned_kind kind;
    json_t *names;
    size_t next;
    struct error *error;
    backend_done_fn *done;
    void *context;
};

static void go_on(void *context, const struct error *error);

static void sweep_free(struct job *job)
{
    struct sweep *sweep = (struct sweep *)job;

    job_cancel(sweep->step);
    json_decref(sweep->names);
    error_free(sweep->error);
    free(sweep);
}

static void on_deleted(void *context, const struct engine_reply *reply)
{
    bool gone_or_in_use = reply->status == REPLY_NOT_FOUND || reply->status == REPLY_CONFLICT;

    go_on(context, gone_or_in_use ? NULL : reply->error);
}

static struct job *remove_one(struct sweep *sweep, const char *name)
{
    if (sweep->kind == OWNED_SANDBOX || sweep->kind == OWNED_UPLOAD)
        return remove_container(sweep->docker, sweep->kind, name, go_on, sweep);

    const struct engine_request request = {
        .lane = ENGINE_FOREGROUND,
        .method = "DELETE",
        .path = sweep->kind == OWNED_HELPER ? "/images/{}" : "/volumes/{}",
        .names = {name},
    };

    return engine_call(sweep->docker->engine, &request, on_deleted, sweep);
}

static void go_on(void *context, const struct error *error)
{
    struct sweep *sweep = context;
    const char *name;

    do
        name = json_string_value(json_array_get(sweep->names, sweep->next++));
    while (name && janitor_is_claimed(sweep->docker->janitor, name));
    if (error) {
        error_free(sweep->error);
        sweep->error = error_copy(error);
    }
    if (name && !(error && error->kind == ERROR_ENGINE_UNAVAILABLE)) {
        sweep->step = remove_one(sweep, name);
        return;
    }
    sweep->step = NULL;
    sweep->done(sweep->context, sweep->error);
    sweep_free(&sweep->job);
}

static void on_listed(void *context, const struct error *error, const json_t *names)
{
    struct sweep *sweep = context;

    sweep->names = json_deep_copy(names);
    go_on(sweep, error);
}

struct job *sweep_start(struct docker *docker, enum owned_kind kind, backend_done_fn *done,
                        void *context)
{
    struct sweep *sweep = xmalloc(sizeof(*sweep));

    *sweep = (struct sweep){
        .job = {sweep_free},
        .step = list_owned(docker, kind, on_listed, sweep),
        .docker = docker,
        .kind = kind,
        .done = done,
        .context = context,
    };
    return &sweep->job;
}
