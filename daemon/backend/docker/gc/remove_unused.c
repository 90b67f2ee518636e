#include "daemon/backend/docker/gc/remove_unused.h"

#include "daemon/backend/docker/api/list.h"
#include "daemon/backend/docker/api/remove.h"
#include "daemon/backend/docker/gc/helper_containers.h"

struct prune {
    struct chain chain;
    struct docker *docker;
    enum owned_kind kind;
    json_t *names;
    size_t next;
    struct error *error;
};

static void go_on(void *context, const struct error *error);

static void prune_clear(void *chain)
{
    struct prune *prune = chain;

    json_decref(prune->names);
    error_free(prune->error);
}

static void on_deleted(void *context, const struct engine_reply *reply)
{
    bool gone_or_in_use = reply->status == REPLY_NOT_FOUND || reply->status == REPLY_CONFLICT;

    go_on(context, gone_or_in_use ? NULL : reply->error);
}

static struct job *remove_one(struct prune *prune, const char *name)
{
    if (prune->kind == OWNED_SANDBOX || prune->kind == OWNED_UPLOAD)
        return remove_container(prune->docker, prune->kind, name, go_on, prune);

    return engine_ask(prune->docker->engine, "DELETE",
                      prune->kind == OWNED_HELPER ? "/images/{}" : "/volumes/{}", name, on_deleted,
                      prune);
}

static void go_on(void *context, const struct error *error)
{
    struct prune *prune = context;
    const char *name;

    do
        name = json_string_value(json_array_get(prune->names, prune->next++));
    while (name && helper_containers_is_claimed(prune->docker->helpers, name));
    if (error) {
        error_free(prune->error);
        prune->error = error_copy(error);
    }
    if (name && !(error && error->kind == ERROR_ENGINE_UNAVAILABLE)) {
        prune->chain.step = remove_one(prune, name);
        return;
    }
    chain_finish(prune, prune->error);
}

static void on_listed(void *context, const struct error *error, const json_t *names)
{
    struct prune *prune = context;

    prune->names = json_deep_copy(names);
    go_on(prune, error);
}

struct job *remove_unused(struct docker *docker, enum owned_kind kind, backend_done_fn *done,
                          void *context)
{
    struct prune *prune = chain_new(sizeof(*prune), prune_clear, done, context);

    prune->docker = docker;
    prune->kind = kind;
    prune->chain.step = list_owned(docker, kind, on_listed, prune);
    return &prune->chain.job;
}
