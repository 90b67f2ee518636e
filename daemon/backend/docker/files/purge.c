#include "daemon/backend/docker/files/purge.h"

#include "daemon/backend/docker/files/purge_folder.h"

static const enum owned_kind kinds[] = {OWNED_WORKDIR, OWNED_HOME};

struct purge {
    struct chain chain;
    struct docker *docker;
    char *files;
    size_t current; /* of `kinds` */
};

static void on_inspected(void *context, const struct engine_reply *reply);

static char *volume_name(const struct purge *purge)
{
    return ownership_name(&purge->docker->ownership, kinds[purge->current], purge->files);
}

static void send_request(struct purge *purge, const char *method, engine_reply_fn *done)
{
    AUTO_FREE char *name = volume_name(purge);
    const struct engine_request request = {ENGINE_FOREGROUND, method, "/volumes/{}",
                                           .names = {name}, .seconds = PURGE_SECONDS};

    purge->chain.step = engine_call(purge->docker->engine, &request, done, purge);
}

static void go_on(void *context, const struct engine_reply *reply)
{
    struct purge *purge = context;

    if (reply->error && reply->status != REPLY_NOT_FOUND)
        chain_finish(purge, reply->error);
    else if (++purge->current < COUNT_OF(kinds))
        send_request(purge, "GET", on_inspected);
    else if (purge->docker->persist_dir)
        purge->chain.step = purge_folder_start(purge->docker, purge->files, chain_finish, purge);
    else
        chain_finish(purge, NULL);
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
    struct purge *purge = chain_new(sizeof(*purge), NULL, done, context);

    purge->docker = docker_of(backend);
    purge->files = chain_own(purge, xstrdup(files));
    send_request(purge, "GET", on_inspected);
    return &purge->chain.job;
}
