#include "daemon/backend/docker/api/pause.h"

#include "daemon/backend/docker/api/inspect.h"

struct pausing {
    struct chain chain;
    struct docker *docker;
    char *name;
    bool paused;
    struct error *refusal;
};

static void clear(void *chain)
{
    struct pausing *pausing = chain;

    error_free(pausing->refusal);
}

static void on_inspected(void *context, const struct error *error, enum inspect_state state)
{
    struct pausing *pausing = context;

    if (!error && (state == INSPECT_PAUSED) != pausing->paused)
        error = pausing->refusal;
    chain_finish(pausing, error);
}

/* Engines refuse what is so already, each in its own words. */
static void on_answered(void *context, const struct engine_reply *reply)
{
    struct pausing *pausing = context;

    if (!reply->error || reply->status == 0) {
        chain_finish(pausing, reply->error);
        return;
    }
    if (pausing->paused && engine_features(pausing->docker->engine)->lacks_freezer)
        pausing->refusal = error_new(
            ERROR_UNSUPPORTED,
            "an engine without cgroups cannot pause; use `stop`, or delegate cgroup v2 to it");
    else
        pausing->refusal = error_copy(reply->error);
    pausing->chain.step =
        inspect_container(pausing->docker, OWNED_SANDBOX, pausing->name, on_inspected, pausing);
}

struct job *pause_set(struct backend *backend, const char *name, bool paused, backend_done_fn *done,
                      void *context)
{
    struct pausing *pausing = chain_new(sizeof(*pausing), clear, done, context);

    pausing->docker = docker_of(backend);
    pausing->name = chain_own(pausing, xstrdup(name));
    pausing->paused = paused;
    pausing->chain.step = engine_ask(pausing->docker->engine, "POST",
                                     paused ? "/containers/{}/pause" : "/containers/{}/unpause",
                                     name, on_answered, pausing);
    return &pausing->chain.job;
}
