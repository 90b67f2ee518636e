#include "daemon/guest/disk/usage_thread.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/statfs.h>

#include "daemon/guest/disk/open_files.h"
#include "daemon/guest/disk/walk.h"

struct usage_thread {
    struct disk_usage *usage;
    loop_fn *done;
    void *context;
    sem_t wanted;
    struct watch finished;
};

/* It holds nothing but what the sandbox wrote, so it needs no walk, which is slow under gVisor. */
static uint64_t overlay_size(const struct storage_area *area)
{
    struct statfs status = {0};

    fstatfs(area->fd, &status);
    return (uint64_t)(status.f_blocks - status.f_bfree) * (uint64_t)status.f_bsize;
}

static void measure(struct disk_usage *usage)
{
    struct open_files open = open_files_measure(usage);
    const struct storage_area *area;

    /* The usual culprit is one open file, which is found long before a walk would reach it. */
    usage->total = open.deleted + open.named;
    if (usage->total > usage->enough)
        return;
    usage->total = open.deleted;
    for (size_t i = 0; (area = storage_at(usage->storage, i)); i++) {
        if (area->watched && area->mount->is_gvisor_overlay)
            usage->total += overlay_size(area);
        else if (area->watched)
            walk_area(usage, area);
    }
    usage->total -= MIN(open.pending, usage->total);
}

static void *serve(void *context)
{
    struct usage_thread *thread = context;

    for (;;) {
        if (sem_wait(&thread->wanted) < 0)
            continue;
        measure(thread->usage);
        eventfd_write(thread->finished.fd, 1);
    }
    return NULL;
}

static void on_finished(void *context)
{
    struct usage_thread *thread = context;
    eventfd_t count;

    if (eventfd_read(thread->finished.fd, &count) == 0)
        thread->done(thread->context);
}

struct usage_thread *usage_thread_new(struct loop *loop, struct disk_usage *usage, loop_fn *done,
                                      void *context)
{
    AUTO_FREE struct usage_thread *thread = xmalloc(sizeof(*thread));
    pthread_t id;

    *thread = (struct usage_thread){usage, done, context};
    thread->finished = (struct watch){on_finished, thread, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
    sem_init(&thread->wanted, 0, 0);

    int error = loop_watch(loop, &thread->finished, EPOLLIN)
                    ? pthread_create(&id, NULL, serve, thread)
                    : errno;
    if (!error)
        return TAKE(thread);
    loop_close(loop, &thread->finished);
    errno = error;
    return NULL;
}

void usage_thread_start(struct usage_thread *thread)
{
    sem_post(&thread->wanted);
}
