#include "daemon/backend/docker/api/list.h"

#include "daemon/backend/docker/api/direct_sockets.h"

static const char *const paths[] = {
    [OWNED_SANDBOX] = "/containers/json?all=1&filters={}",
    [OWNED_UPLOAD] = "/containers/json?all=1&filters={}",
    [OWNED_HELPER] = "/images/json?filters={}",
    [OWNED_VOLUME] = "/volumes?filters={}",
    [OWNED_SCRATCH] = "/volumes?filters={}",
    [OWNED_TEMPORARY] = "/volumes?filters={}",
};

struct listing {
    struct chain chain;
    struct docker *docker;
    enum owned_kind kind;
    backend_list_fn *done;
};

static void on_listed(void *context, const struct engine_reply *reply)
{
    struct listing *listing = context;
    json_auto_t *names = NULL;
    AUTO_ERROR struct error *error = NULL;

    if (reply->error)
        error = error_copy(reply->error);
    else if (!(names = ownership_select(&listing->docker->ownership, listing->kind, reply->json)))
        error = reply_lacks("the list that was asked for");
    else if (listing->kind == OWNED_SANDBOX)
        direct_sockets_remove_stale(listing->docker->sockets, names);
    listing->done(listing->chain.context, error, names);
    chain_free(listing);
}

struct job *list_owned(struct docker *docker, enum owned_kind kind, backend_list_fn *done,
                       void *context)
{
    struct listing *listing = chain_new(sizeof(*listing), NULL, NULL, context);
    AUTO_FREE char *filter = ownership_filter(&docker->ownership);

    listing->docker = docker;
    listing->kind = kind;
    listing->done = done;
    listing->chain.step =
        engine_ask(docker->engine, "GET", paths[kind], filter, on_listed, listing);
    return &listing->chain.job;
}

struct job *list_sandboxes(struct backend *backend, backend_list_fn *done, void *context)
{
    return list_owned(docker_of(backend), OWNED_SANDBOX, done, context);
}
