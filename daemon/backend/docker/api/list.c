#include "daemon/backend/docker/api/list.h"

#include <stdlib.h>

#include "daemon/backend/docker/api/engine.h"

static const char *const paths[] = {
    [OWNED_SANDBOX] = "/containers/json?all=1&filters={}",
    [OWNED_UPLOAD] = "/containers/json?all=1&filters={}",
    [OWNED_HELPER] = "/images/json?filters={}",
    [OWNED_VOLUME] = "/volumes?filters={}",
    [OWNED_SCRATCH] = "/volumes?filters={}",
};

struct listing {
    struct job job;
    struct job *step;
    struct docker *docker;
    enum owned_kind kind;
    backend_list_fn *done;
    void *context;
};

static void listing_free(struct job *job)
{
    struct listing *listing = (struct listing *)job;

    job_cancel(listing->step);
    free(listing);
}

static void on_listed(void *context, const struct engine_reply *reply)
{
    struct listing *listing = context;
    json_auto_t *names = NULL;
    AUTO_ERROR struct error *error = NULL;

    if (reply->error)
        error = error_copy(reply->error);
    else if (!(names = ownership_select(&listing->docker->ownership, listing->kind, reply->json)))
        error = reply_lacks("the list that was asked for");
    listing->step = NULL;
    listing->done(listing->context, error, names);
    listing_free(&listing->job);
}

struct job *list_owned(struct docker *docker, enum owned_kind kind, backend_list_fn *done,
                       void *context)
{
    struct listing *listing = xmalloc(sizeof(*listing));
    AUTO_FREE char *filter = ownership_filter(&docker->ownership);
    const struct engine_request request = {
        .lane = ENGINE_FOREGROUND,
        .method = "GET",
        .path = paths[kind],
        .names = {filter},
    };

    *listing = (struct listing){
        .job = {listing_free},
        .step = engine_call(docker->engine, &request, on_listed, listing),
        .docker = docker,
        .kind = kind,
        .done = done,
        .context = context,
    };
    return &listing->job;
}

struct job *list_sandboxes(struct backend *backend, backend_list_fn *done, void *context)
{
    return list_owned(docker_of(backend), OWNED_SANDBOX, done, context);
}
