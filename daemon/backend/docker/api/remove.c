#include "daemon/backend/docker/api/remove.h"

#include <math.h>
#include <string.h>

#include "daemon/backend/docker/api/direct_sockets.h"
#include "daemon/backend/docker/api/inspect.h"
#include "daemon/base/delay.h"

#define SHORTEST_PAUSE_SECONDS 0.02
#define LONGEST_PAUSE_SECONDS 1.0
#define TIMEOUT_SECONDS 120

struct removal {
    struct chain chain;
    struct docker *docker;
    char *name;
    double paused;   /* in all */
    json_t *volumes; /* the temporary ones, or NULL */
    size_t next_volume;
};

static void send_delete(void *context);

static void removal_clear(void *chain)
{
    struct removal *removal = chain;

    json_decref(removal->volumes);
}

/* The engine refuses one that is in use. The daemon's stop takes any that failed otherwise. */
static void delete_volumes(void *context, const struct engine_reply *earlier)
{
    struct removal *removal = context;
    const char *name = json_string_value(json_array_get(removal->volumes, removal->next_volume++));

    (void)earlier;
    if (name)
        removal->chain.step = engine_ask(removal->docker->engine, "DELETE", "/volumes/{}", name,
                                         delete_volumes, removal);
    else
        chain_finish(removal, NULL);
}

static void on_ended(void *context, const struct engine_reply *reply)
{
    if (reply->error && reply->status != REPLY_NOT_FOUND)
        chain_finish(context, reply->error);
    else
        delete_volumes(context, reply);
}

static void on_deleted(void *context, const struct engine_reply *reply)
{
    struct removal *removal = context;
    double pause = fmin(SHORTEST_PAUSE_SECONDS + removal->paused, LONGEST_PAUSE_SECONDS);

    if (reply->error && strstr(reply->error->message, "in progress") &&
        removal->paused < TIMEOUT_SECONDS) {
        removal->paused += pause;
        removal->chain.step = delay_start(removal->docker->base, pause, send_delete, removal);
    } else {
        on_ended(removal, reply);
    }
}

static void send_request(struct removal *removal, const char *method, const char *path,
                         engine_reply_fn *done)
{
    removal->chain.step =
        engine_ask(removal->docker->engine, method, path, removal->name, done, removal);
}

static void send_delete(void *context)
{
    send_request(context, "DELETE", "/containers/{}?force=1&v=1", on_deleted);
}

static void delete_if_present(void *context, const struct error *error, enum inspect_state state,
                              const json_t *volumes)
{
    struct removal *removal = context;

    removal->volumes = json_deep_copy(volumes);
    if (error || state == INSPECT_ABSENT)
        chain_finish(context, error);
    else
        send_delete(context);
}

static void send_stop(void *context)
{
    send_request(context, "POST", "/containers/{}/stop?t=0", on_ended);
}

static void on_unpaused(void *context, const struct engine_reply *reply)
{
    (void)reply; /* the stop says whether that mattered */
    send_stop(context);
}

/* One that was attached to and never started does not run, but only a stop renews its input. */
static void stop_if_needed(void *context, const struct error *error, enum inspect_state state)
{
    struct removal *removal = context;
    const struct engine_features *features = engine_features(removal->docker->engine);
    bool needed = state == INSPECT_RUNNING || state == INSPECT_PAUSED ||
                  (state == INSPECT_STOPPED && features->ends_input_with_attach);

    if (error || !needed)
        chain_finish(removal, error);
    else if (state == INSPECT_PAUSED && features->cannot_stop_paused)
        send_request(removal, "POST", "/containers/{}/unpause", on_unpaused);
    else
        send_stop(removal);
}

static struct removal *removal_new(struct docker *docker, const char *name, backend_done_fn *done,
                                   void *context)
{
    struct removal *removal = chain_new(sizeof(*removal), removal_clear, done, context);

    removal->docker = docker;
    removal->name = chain_own(removal, xstrdup(name));
    return removal;
}

struct job *remove_container(struct docker *docker, enum owned_kind kind, const char *name,
                             backend_done_fn *done, void *context)
{
    struct removal *removal = removal_new(docker, name, done, context);

    removal->chain.step = inspect_volumes(docker, kind, name, delete_if_present, removal);
    return &removal->chain.job;
}

static void on_sandbox_removed(void *context, const struct error *error)
{
    struct removal *removal = context;

    if (!error)
        direct_sockets_remove(removal->docker->sockets, removal->name);
    chain_finish(removal, error);
}

struct job *remove_sandbox(struct backend *backend, const char *name, backend_done_fn *done,
                           void *context)
{
    struct removal *removal = removal_new(docker_of(backend), name, done, context);

    removal->chain.step =
        remove_container(removal->docker, OWNED_SANDBOX, name, on_sandbox_removed, removal);
    return &removal->chain.job;
}

struct job *remove_processes(struct backend *backend, const char *name, backend_done_fn *done,
                             void *context)
{
    struct removal *removal = removal_new(docker_of(backend), name, done, context);

    removal->chain.step =
        inspect_container(removal->docker, OWNED_SANDBOX, name, stop_if_needed, removal);
    return &removal->chain.job;
}
