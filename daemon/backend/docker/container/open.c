#include "daemon/backend/docker/container/open.h"

#include <string.h>

#include "daemon/backend/docker/api/attach.h"
#include "daemon/backend/docker/api/direct_sockets.h"
#include "daemon/backend/docker/api/inspect.h"
#include "daemon/backend/docker/api/remove.h"
#include "daemon/backend/docker/container/await_guest.h"
#include "daemon/backend/docker/container/refusal.h"
#include "daemon/backend/docker/guest/guest_volume.h"
#include "daemon/backend/docker/network/network_rejoin.h"
#include "daemon/backend/docker/spec/enforcement.h"

struct opening {
    struct chain chain;
    struct docker *docker;
    char *name;
    enum backend_open how;
    struct byte_stream *stream; /* an attach */
    int listener;               /* or else the socket for the guest, or -1 */
    bool start_failed;
    bool rejoined;
    backend_open_fn *done;
};

static void wait_for_volume(void *context, const struct error *error);
static void on_inspected(void *context, const struct error *error, enum inspect_state state);

static void opening_clear(void *chain)
{
    struct opening *opening = chain;

    byte_stream_free(opening->stream);
    memory_close_at(&opening->listener);
}

static void finish_with(struct opening *opening, const struct error *error,
                        struct backend_link link)
{
    link.ends_guest =
        !link.is_own && engine_features(opening->docker->engine)->ends_input_with_attach;
    opening->done(opening->chain.context, error, link);
    chain_free(opening);
}

static void finish(struct opening *opening, const struct error *error)
{
    const char *why = direct_sockets_failure(opening->docker->sockets, opening->name);

    finish_with(opening, error, (struct backend_link){error ? NULL : TAKE(opening->stream), why});
}

static void finish_lost(struct opening *opening, const char *cause, const char *what_happened)
{
    AUTO_ERROR struct error *error = error_new(
        ERROR_SANDBOX_LOST, "the sandbox's container %s: call create again", what_happened);

    finish(opening, error_with(error, "cause", json_string(cause)));
}

static void finish_removed(struct opening *opening)
{
    finish_lost(opening, "removed", "was removed");
}

static void finish_not_running(struct opening *opening, enum inspect_state state)
{
    if (state == INSPECT_STOPPED)
        finish_lost(opening, "died", "has stopped");
    else if (state == INSPECT_PAUSED)
        finish_lost(opening, "unresponsive", "is paused");
    else
        finish_removed(opening);
}

static void on_guest(void *context, const struct error *error, enum inspect_state state,
                     struct backend_link link)
{
    struct opening *opening = context;

    if (error || link.stream)
        finish_with(opening, error, link);
    else
        finish_not_running(opening, state);
}

static void await(struct opening *opening)
{
    opening->chain.step =
        await_guest(opening->docker, opening->name, TAKE_FD(opening->listener), on_guest, opening);
}

static void inspect(struct opening *opening)
{
    opening->chain.step =
        inspect_container(opening->docker, OWNED_SANDBOX, opening->name, on_inspected, opening);
}

/* A container's limits cannot be lifted, so it takes another container. */
static void finish_missing_controller(struct opening *opening, const char *setting,
                                      const char *words)
{
    AUTO_ERROR struct error *error =
        error_new(ERROR_ENGINE_ERROR,
                  "the engine has no cgroup controller for `%s` (%s): call create again, for a "
                  "sandbox that has it in `unenforced`",
                  setting, words);

    error->retryable = true;
    finish(opening, error);
}

/* Nor can a mount be taken away. */
static void finish_unmountable_socket(struct opening *opening, const char *words)
{
    AUTO_FREE char *why = xasprintf("the engine cannot mount the state directory (%s)", words);
    AUTO_ERROR struct error *error =
        error_new(ERROR_ENGINE_ERROR, "%s: call create again, for a sandbox that uses attach", why);

    direct_sockets_note_failure(opening->docker->sockets, opening->name, why);
    error->retryable = true;
    finish(opening, error);
}

/* Runtimes name the source, the target, or both. */
static bool blames_socket(const struct opening *opening, const char *words)
{
    AUTO_FREE char *source = xasprintf("/channels/%s", opening->name);

    return opening->listener >= 0 && (strstr(words, source) || strstr(words, FRAME_SOCKET_FOLDER));
}

/* Tries each remedy once. A failed start ends the attach, too. */
static void recover_start(struct opening *opening, const struct error *error)
{
    struct docker *docker = opening->docker;
    const char *words = error->message;
    const char *limit = enforcement_note_failed_start(&docker->missing_controllers, words);
    bool lacks_network = strstr(words, "network") && strstr(words, "not found");
    /* At a first failure, the guest's volume may only lack the mount point. */
    bool lacks_socket = opening->start_failed && blames_socket(opening, words);
    AUTO_ERROR struct error *lasting = refusal_explain_start(words);

    byte_stream_free(TAKE(opening->stream));
    memory_close_at(&opening->listener);
    if (lasting) {
        finish(opening, lasting);
    } else if (limit && opening->how != BACKEND_RESTART) {
        finish_missing_controller(opening, limit, words);
    } else if (lacks_socket && opening->how != BACKEND_RESTART) {
        finish_unmountable_socket(opening, words);
    } else if (lacks_network && !opening->rejoined) {
        opening->rejoined = true;
        opening->chain.step = network_rejoin(docker, opening->name, wait_for_volume, opening);
    } else if (lacks_network || opening->start_failed) {
        finish(opening, error);
    } else {
        /* The guest may be missing from its volume. */
        opening->start_failed = true;
        guest_volume_invalidate(docker->volume);
        opening->chain.step =
            remove_processes(&docker->backend, opening->name, wait_for_volume, opening);
    }
}

/* A 404 may be for anything that the container needs, and "removed" would cost it its files. */
static bool is_gone(const struct engine_reply *reply)
{
    return reply->status == REPLY_NOT_FOUND &&
           strcasestr(reply->error->message, "no such container");
}

static void on_started(void *context, const struct engine_reply *reply)
{
    struct opening *opening = context;

    if (!reply->error && opening->listener >= 0)
        await(opening);
    else if (!reply->error || reply->status == 0)
        finish(opening, reply->error);
    else if (is_gone(reply))
        finish_removed(opening);
    else
        recover_start(opening, reply->error);
}

static void start(struct opening *opening)
{
    enum engine_lane lane =
        opening->how == BACKEND_BACKGROUND ? ENGINE_BACKGROUND : ENGINE_FOREGROUND;
    const struct engine_request request = {lane, "POST", "/containers/{}/start",
                                           .names = {opening->name}};

    opening->chain.step = engine_call(opening->docker->engine, &request, on_started, opening);
}

static void on_attached(void *context, const struct error *error, int status,
                        struct byte_stream *stream)
{
    struct opening *opening = context;

    opening->stream = stream;
    if (status == REPLY_NOT_FOUND)
        finish_removed(opening);
    else if (error && status != 0 && opening->how != BACKEND_ATTACH)
        recover_start(opening, error); /* Podman sets a container up when it is attached to */
    else if (error)
        finish(opening, error);
    else if (opening->how == BACKEND_ATTACH)
        inspect(opening); /* an attach to a container that has just stopped succeeds, silently */
    else
        start(opening);
}

static void attach(struct opening *opening)
{
    opening->chain.step = attach_start(opening->docker, opening->name, on_attached, opening);
}

static void on_volume_filled(void *context, const struct error *error)
{
    struct opening *opening = context;

    direct_sockets_forget_secret(opening->docker->sockets, opening->name);
    if (error)
        finish(opening, error);
    else if ((opening->listener = direct_sockets_listen(opening->docker->sockets, opening->name)) >=
             0)
        start(opening);
    else
        attach(opening);
}

/* A guest keeps the kind of channel that it has had. */
static void reconnect(struct opening *opening)
{
    struct direct_sockets *sockets = opening->docker->sockets;

    if (!direct_sockets_has_secret(sockets, opening->name)) {
        attach(opening);
    } else if ((opening->listener = direct_sockets_listen(sockets, opening->name)) >= 0) {
        await(opening);
    } else {
        AUTO_ERROR struct error *error = error_new(
            ERROR_INTERNAL, "cannot listen for the sandbox's guest: see the daemon's log");

        finish(opening, error);
    }
}

static void wait_for_volume(void *context, const struct error *error)
{
    struct opening *opening = context;

    if (error)
        finish(opening, error);
    else
        opening->chain.step = guest_volume_wait(opening->docker->volume, on_volume_filled, opening);
}

static void on_inspected(void *context, const struct error *error, enum inspect_state state)
{
    struct opening *opening = context;

    if (error)
        finish(opening, error);
    else if (state == INSPECT_ABSENT || state == INSPECT_REMOVING)
        finish_removed(opening);
    else if (opening->how == BACKEND_RESTART)
        opening->chain.step =
            remove_processes(&opening->docker->backend, opening->name, wait_for_volume, opening);
    else if (state != INSPECT_RUNNING)
        finish_not_running(opening, state);
    else if (!opening->stream)
        reconnect(opening);
    else
        finish(opening, NULL);
}

struct job *open_sandbox(struct backend *backend, const char *name, enum backend_open how,
                         backend_open_fn *done, void *context)
{
    struct opening *opening = chain_new(sizeof(*opening), opening_clear, NULL, context);

    opening->docker = docker_of(backend);
    opening->name = chain_own(opening, xstrdup(name));
    opening->how = how;
    opening->listener = -1;
    opening->done = done;
    if (how == BACKEND_START || how == BACKEND_BACKGROUND)
        wait_for_volume(opening, NULL);
    else
        inspect(opening);
    return &opening->chain.job;
}
