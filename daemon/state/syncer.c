#include "daemon/state/syncer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "daemon/base/blocking_job.h"
#include "daemon/base/log.h"
#include "daemon/base/timer.h"

/* Lets a burst form one group, and a new task make its first calls before the disk is busy. */
#define GATHER_SECONDS 0.01

struct wait {
    struct job job;
    struct syncer *syncer;
    uint64_t group;
    job_done_fn *done;
    void *context;
    TAILQ_ENTRY(wait) entry;
};

/* A group is {directory, files, folders}. The last two are objects, whose keys are paths. */
struct syncer {
    const char *directory;
    json_t *next;    /* NULL while nothing has changed */
    json_t *current; /* the group that `job` has */
    uint64_t started;
    struct blocking_pool *thread;
    struct job *job;
    struct timer *timer;
    TAILQ_HEAD(, wait) waits;
    void (*synced)(void *context, const char *path);
    void *context;
};

int syncer_sync_now(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    /* What is gone needs only its folder synced. EINVAL is a file system with nothing to sync. */
    return (fd >= 0 && fsync(fd) == 0) || errno == ENOENT || errno == EINVAL ? 0 : errno;
}

static struct error *sync_group(const void *group, json_t **result)
{
    static const char *const kinds[] = {"files", "folders"};
    const char *directory = json_string_value(json_object_get(group, "directory"));
    const char *name;
    json_t *unused;
    int failure = 0;

    (void)result;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        json_object_foreach(json_object_get(group, kinds[i]), name, unused) {
            AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
            int number = syncer_sync_now(path);

            failure = failure ? failure : number;
        }
    }
    return failure ? error_new(ERROR_INTERNAL, "cannot sync the state directory %s: %s", directory,
                               strerror(failure))
                   : NULL;
}

static void report(const struct syncer *syncer, const json_t *group, const struct error *error)
{
    const char *path;
    json_t *unused;

    if (error) {
        log_warning("%s; a power cut could lose its latest records", error->message);
        return;
    }
    json_object_foreach(json_object_get(group, "files"), path, unused)
        if (!json_object_get(json_object_get(syncer->next, "files"), path))
            syncer->synced(syncer->context, path);
}

static void cancel_wait(struct job *job)
{
    struct wait *wait = (struct wait *)job;

    TAILQ_REMOVE(&wait->syncer->waits, wait, entry);
    free(wait);
}

static void on_synced(void *context, const struct error *error, const json_t *result)
{
    struct syncer *syncer = context;
    json_auto_t *group = TAKE(syncer->current);
    struct wait *first;

    (void)result;
    syncer->job = NULL;
    report(syncer, group, error);
    while ((first = TAILQ_FIRST(&syncer->waits)) && first->group == syncer->started) {
        struct wait wait = *first;

        TAILQ_REMOVE(&syncer->waits, first, entry);
        free(first);
        wait.done(wait.context, error);
    }
    timer_wake(syncer->timer);
}

static void start_group(void *context)
{
    struct syncer *syncer = context;

    if (syncer->job || !syncer->next)
        return;
    syncer->started++;
    syncer->current = TAKE(syncer->next);
    syncer->job = blocking_job_thread(syncer->thread, sync_group, json_incref(syncer->current),
                                      NULL, on_synced, syncer);
}

static json_t *next_group(struct syncer *syncer)
{
    if (!syncer->next) {
        syncer->next =
            xcheck(json_pack("{so s{} s{}}", "directory", json_string_nocheck(syncer->directory),
                             "files", "folders"));
        timer_set(syncer->timer, GATHER_SECONDS);
    }
    return syncer->next;
}

void syncer_add(struct syncer *syncer, const char *folder, const char *file)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, file);
    const json_t *group = next_group(syncer);

    json_object_set_new_nocheck(json_object_get(group, "files"), path, json_null());
    json_object_set_new_nocheck(json_object_get(group, "folders"), folder, json_null());
}

struct job *syncer_wait(struct syncer *syncer, job_done_fn *done, void *context)
{
    struct wait *wait = xmalloc(sizeof(*wait));

    next_group(syncer);
    *wait = (struct wait){{cancel_wait}, syncer, syncer->started + 1, done, context};
    TAILQ_INSERT_TAIL(&syncer->waits, wait, entry);
    timer_wake(syncer->timer);
    return &wait->job;
}

struct syncer *syncer_new(struct event_base *base, const char *directory,
                          void (*synced)(void *context, const char *path), void *context)
{
    struct syncer *syncer = xmalloc(sizeof(*syncer));

    *syncer = (struct syncer){
        .directory = directory,
        .thread = blocking_pool_new(base),
        .timer = timer_new(base, start_group, syncer),
        .synced = synced,
        .context = context,
    };
    TAILQ_INIT(&syncer->waits);
    return syncer;
}

/* Takes `group`, which may be NULL. */
static void sync_here(const struct syncer *syncer, json_t *group)
{
    AUTO_ERROR struct error *error = sync_group(group, NULL);

    report(syncer, group, error);
    json_decref(group);
}

void syncer_free(struct syncer *syncer)
{
    if (!syncer)
        return;
    job_cancel(syncer->job);
    sync_here(syncer, TAKE(syncer->current));
    sync_here(syncer, TAKE(syncer->next));
    blocking_pool_free(syncer->thread);
    timer_free(syncer->timer);
    free(syncer);
}
