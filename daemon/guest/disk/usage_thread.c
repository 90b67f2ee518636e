#include "daemon/guest/disk/usage_thread.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "daemon/guest/disk/open_files.h"
#include "daemon/guest/disk/walk.h"

struct meter {
    struct tally *tally;
    loop_fn *done;
    void *context;
    sem_t wanted;
    struct watch finished;
};

static void measure(struct tally *tally)
{
    struct open_files open = open_files_measure(tally);
    const struct place *place;

    /* The usual culprit is one open file, which is found long before a walk would reach it. */
    tally->total = open.deleted + open.named;
    if (tally->total > tally->enough)
        return;
    tally->total = open.deleted;
    for (size_t i = 0; (place = places_at(tally->places, i)); i++)
        if (place->watched)
            walk_place(tally, place);
}

static void *serve(void *context)
{
    struct meter *meter = context;

    for (;;) {
        if (sem_wait(&meter->wanted) < 0)
            continue;
        measure(meter->tally);
        eventfd_write(meter->finished.fd, 1);
    }
    return NULL;
}

static void on_finished(void *context)
{
    struct meter *meter = context;
    eventfd_t count;

    if (eventfd_read(meter->finished.fd, &count) == 0)
        meter->done(meter->context);
}

struct meter *meter_new(struct loop *loop, struct tally *tally, loop_fn *done, void *context)
{
    AUTO_FREE struct meter *meter = xmalloc(sizeof(*meter));
    pthread_t thread;

    *meter = (struct meter){tally, done, context};
    meter->finished = (struct watch){on_finished, meter, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
    sem_init(&meter->wanted, 0, 0);

    int error = loop_watch(loop, &meter->finished, EPOLLIN)
                    ? pthread_create(&thread, NULL, serve, meter)
                    : errno;
    if (!error)
        return TAKE(meter);
    loop_close(loop, &meter->finished);
    errno = error;
    return NULL;
}

void meter_start(struct meter *meter)
{
    sem_post(&meter->wanted);
}
