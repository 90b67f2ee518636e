#include "daemon/backend/docker/gc/remove_unused.h"

#include "daemon/backend/docker/api/list.h"
#include "daemon/backend/docker/api/remove.h"
#include "daemon/backend/docker/gc/helper_containers.h"

struct sweep {
    struct chain chain;
    struct docker *docker;
    enum owned_kind kind;
    json_t *names;
    size_t next;
    struct error *error;
};

static void go_on(void *context, const struct error *error);

static void sweep_clear(void *chain)
{
    struct sweep *sweep = chain;

    json_decref(sweep->names);
    error_free(sweep->error);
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

    return engine_ask(sweep->docker->engine, "DELETE",
                      sweep->kind == OWNED_HELPER ? "/images/{}" : "/volumes/{}", name, on_deleted,
                      sweep);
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
        sweep->chain.step = remove_one(sweep, name);
        return;
    }
    chain_finish(sweep, sweep->error);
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
    struct sweep *sweep = chain_new(sizeof(*sweep), sweep_clear, done, context);

    sweep->docker = docker;
    sweep->kind = kind;
    sweep->chain.step = list_owned(docker, kind, on_listed, sweep);
    return &sweep->chain.job;
}
