#include "daemon/backend/docker/open.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/backend/docker/attach.h"
#include "daemon/backend/docker/engine.h"
#include "daemon/backend/docker/guest_volume.h"
#include "daemon/backend/docker/inspect.h"
#include "daemon/backend/docker/remove.h"

struct opening {
    struct backend_job job;
    struct backend_job *step;
    struct docker *docker;
    char *name;
    enum backend_open how;
    struct link *link;
    bool start_failed;
    backend_open_fn *done;
    void *context;
};

static void wait_for_volume(void *context, const struct error *error);
static void on_inspected(void *context, const struct error *error, enum inspect_state state);

static void opening_free(struct backend_job *job)
{
    struct opening *opening = (struct opening *)job;

    backend_cancel(opening->step);
    link_free(opening->link);
    free(opening->name);
    free(opening);
}

static void finish(struct opening *opening, const struct error *error)
{
    if (error)
        link_free(TAKE(opening->link));
    opening->step = NULL;
    opening->done(opening->context, error, TAKE(opening->link));
    opening_free(&opening->job);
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

static void inspect(struct opening *opening)
{
    opening->step =
        inspect_container(opening->docker, OWNED_SANDBOX, opening->name, on_inspected, opening);
}

static void on_started(void *context, const struct engine_reply *reply)
{
    struct opening *opening = context;

    if (reply->status == REPLY_NOT_FOUND && strstr(reply->error->message, "network")) {
        finish_lost(opening, "removed", "cannot start, since its network was removed");
    } else if (reply->status == REPLY_NOT_FOUND) {
        finish_removed(opening);
    } else if (reply->error && reply->status != 0 && !opening->start_failed) {
        /* The guest may be missing from its volume. A failed start ends the attach, too. */
        opening->start_failed = true;
        link_free(TAKE(opening->link));
        guest_volume_doubt(opening->docker->volume);
        wait_for_volume(opening, NULL);
    } else {
        finish(opening, reply->error);
    }
}

static void start(struct opening *opening)
{
    const struct engine_request request = {
        .lane = opening->how == BACKEND_BACKGROUND ? ENGINE_BACKGROUND : ENGINE_FOREGROUND,
        .method = "POST",
        .path = "/containers/{}/start",
        .names = {opening->name},
    };

    opening->step = engine_call(opening->docker->engine, &request, on_started, opening);
}

static void on_attached(void *context, const struct error *error, int status, struct link *link)
{
    struct opening *opening = context;

    opening->link = link;
    if (status == REPLY_NOT_FOUND)
        finish_removed(opening);
    else if (error)
        finish(opening, error);
    else if (opening->how == BACKEND_ATTACH)
        inspect(opening); /* an attach to a container that has just stopped succeeds, silently */
    else
        start(opening);
}

static void attach(void *context, const struct error *error)
{
    struct opening *opening = context;

    if (error)
        finish(opening, error);
    else
        opening->step = attach_start(opening->docker, opening->name, on_attached, opening);
}

static void wait_for_volume(void *context, const struct error *error)
{
    struct opening *opening = context;

    if (error)
        finish(opening, error);
    else
        opening->step = guest_volume_wait(opening->docker->volume, attach, opening);
}

static void on_inspected(void *context, const struct error *error, enum inspect_state state)
{
    struct opening *opening = context;

    if (error)
        finish(opening, error);
    else if (state == INSPECT_ABSENT || state == INSPECT_REMOVING)
        finish_removed(opening);
    else if (opening->how == BACKEND_RESTART)
        opening->step =
            remove_processes(&opening->docker->backend, opening->name, wait_for_volume, opening);
    else if (state == INSPECT_STOPPED)
        finish_lost(opening, "died", "has stopped");
    else if (state == INSPECT_PAUSED)
        finish_lost(opening, "unresponsive", "is paused");
    else if (!opening->link)
        attach(opening, NULL);
    else
        finish(opening, NULL);
}

struct backend_job *open_sandbox(struct backend *backend, const char *name, enum backend_open how,
                                 backend_open_fn *done, void *context)
{
    struct opening *opening = xmalloc(sizeof(*opening));

    *opening = (struct opening){
        .job = {opening_free},
        .docker = docker_of(backend),
        .name = xstrdup(name),
        .how = how,
        .done = done,
        .context = context,
    };
    if (how == BACKEND_START || how == BACKEND_BACKGROUND)
        wait_for_volume(opening, NULL);
    else
        inspect(opening);
    return &opening->job;
}
