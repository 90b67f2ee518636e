#include "daemon/backend/docker/files/purge.h"

#include <stdlib.h>

#include "daemon/backend/docker/api/engine.h"
#include "daemon/backend/docker/files/purge_folder.h"

static const enum owned_kind kinds[] = {OWNED_WORKDIR, OWNED_HOME};

struct purge {
    struct job job;
    struct job *step;
    struct docker *docker;
    char *files;
    size_t current; /* of `kinds` */
    backend_done_fn *done;
    void *context;
};

static void on_inspected(void *context, const struct engine_reply *reply);

static void purge_free(struct job *job)
{
    struct purge *purge = (struct purge *)job;

    job_cancel(purge->step);
    free(purge->files);
    free(purge);
}

static void finish(void *context, const struct error *error)
{
    struct purge *purge = context;

    purge->step = NULL;
    purge->done(purge->context, error);
    purge_free(&purge->job);
}

static char *volume_name(const struct purge *purge)
{
    return ownership_name(&purge->docker->ownership, kinds[purge->current], purge->files);
}

static void send_request(struct purge *purge, const char *method, engine_reply_fn *done)
{
    AUTO_FREE char *name = volume_name(purge);
    const struct engine_request request = {
        .lane = ENGINE_FOREGROUND,
        .method = method,
        .path = "/volumes/{}",
        .names = {name},
        .seconds = PURGE_SECONDS,
    };

    purge->step = engine_call(purge->docker->engine, &request, done, purge);
}

static void go_on(void *context, const struct engine_reply *reply)
{
    struct purge *purge = context;

    if (reply->error && reply->status != REPLY_NOT_FOUND)
        finish(purge, reply->error);
    else if (++purge->current < COUNT_OF(kinds))
        send_request(purge, "GET", on_inspected);
    else if (purge->docker->persist_dir)
        purge->step = purge_folder_start(purge->docker, purge->files, finish, purge);
    else
        finish(purge, NULL);
}

static void on_inspected(void *context, const struct engine_reply *reply)
{
    struct purge *purge = context;
    AUTO_FREE char *name = volume_name(purge);

    if (ownership_covers(&purge->docker->ownership, kinds[purge->current], name,
                         json_object_get(reply->json, "Labels")))
        send_request(purge, "DELETE", go_on);
    else
        go_on(purge, reply);
}

struct job *purge_files(struct backend *backend, const char *files, backend_done_fn *done,
                        void *context)
{
    struct purge *purge = xmalloc(sizeof(*purge));

    *purge = (struct purge){
        .job = {purge_free},
        .docker = docker_of(backend),
        .files = xstrdup(files),
        .done = done,
        .context = context,
    };
    send_request(purge, "GET", on_inspected);
    return &purge->job;
}
