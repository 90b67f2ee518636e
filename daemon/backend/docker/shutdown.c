#include "daemon/backend/docker/shutdown.h"

#include <stdlib.h>

#include "daemon/backend/docker/gc/remove_unused.h"
#include "daemon/backend/docker/guest/guest_volume.h"
#include "daemon/backend/docker/network/bridge.h"

/* The first uses the next two. The last is left by a `docker rm` without `-v`. */
static const enum owned_kind order[] = {OWNED_UPLOAD, OWNED_VOLUME, OWNED_HELPER, OWNED_SCRATCH};

struct tidy {
    struct job job;
    struct job *step;
    struct docker *docker;
    size_t next;
    backend_done_fn *done;
    void *context;
};

static void tidy_free(struct job *job)
{
    struct tidy *tidy = (struct tidy *)job;

    job_cancel(tidy->step);
    free(tidy);
}

static void finish(void *context, const struct error *error)
{
    struct tidy *tidy = context;

    tidy->step = NULL;
    tidy->done(tidy->context, error);
    tidy_free(&tidy->job);
}

static void go_on(void *context, const struct error *error)
{
    struct tidy *tidy = context;

    if (error)
        finish(tidy, error);
    else if (tidy->next < COUNT_OF(order))
        tidy->step = sweep_start(tidy->docker, order[tidy->next++], go_on, tidy);
    else
        tidy->step = bridge_remove(tidy->docker, finish, tidy);
}

/* A fill that failed may still have made something. */
static void on_retired(void *context, const struct error *error)
{
    (void)error;
    go_on(context, NULL);
}

struct job *tidy_start(struct backend *backend, backend_done_fn *done, void *context)
{
    struct docker *docker = docker_of(backend);
    struct tidy *tidy = xmalloc(sizeof(*tidy));

    *tidy = (struct tidy){
        .job = {tidy_free},
        .step = guest_volume_retire(docker->volume, on_retired, tidy),
        .docker = docker,
        .done = done,
        .context = context,
    };
    return &tidy->job;
}
