#include "daemon/backend/docker/shutdown.h"

#include "daemon/backend/docker/gc/remove_unused.h"
#include "daemon/backend/docker/guest/guest_volume.h"
#include "daemon/backend/docker/network/bridge.h"

/* The first uses the next two. The last is left by a `docker rm` without `-v`. */
static const enum owned_kind order[] = {OWNED_UPLOAD, OWNED_VOLUME, OWNED_HELPER, OWNED_SCRATCH};

struct tidy {
    struct chain chain;
    struct docker *docker;
    size_t next;
};

static void go_on(void *context, const struct error *error)
{
    struct tidy *tidy = context;

    if (error)
        chain_finish(tidy, error);
    else if (tidy->next < COUNT_OF(order))
        tidy->chain.step = sweep_start(tidy->docker, order[tidy->next++], go_on, tidy);
    else
        tidy->chain.step = bridge_remove(tidy->docker, chain_finish, tidy);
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
    struct tidy *tidy = chain_new(sizeof(*tidy), NULL, done, context);

    tidy->docker = docker;
    tidy->chain.step = guest_volume_retire(docker->volume, on_retired, tidy);
    return &tidy->chain.job;
}
