#include "daemon/snapshot/reaper.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"

#define FIRST_ROUND_INTERVAL 0.25
#define LAST_ROUND_INTERVAL 30.0

/* How long the engine may go on with a commit that nobody waits for. */
#define LATE_IMAGE_SECONDS 3600.0

struct unwanted {
    char *key;
    double may_come_until;
    TAILQ_ENTRY(unwanted) entry;
};

struct snapshot_reaper {
    struct pool *pool;
    TAILQ_HEAD(, unwanted) images;
    struct unwanted *current; /* these two are set during a round */
    struct job *job;
    struct timer *timer;
    double interval;
};

struct search {
    const char *key;
    bool found;
};

static void note_if_user(void *context, struct sandbox *sandbox)
{
    struct search *search = context;
    const char *image = sandbox_lease(sandbox)->settings->image;

    search->found |= image && strstr(image, search->key);
}

/* The engine protects the image of a container, but a sandbox may still be waiting for its own. */
static bool is_in_use(const struct snapshot_reaper *reaper, const char *key)
{
    struct search search = {.key = key};

    pool_each(reaper->pool, note_if_user, &search);
    return search.found;
}

static void drop(struct snapshot_reaper *reaper, struct unwanted *image)
{
    TAILQ_REMOVE(&reaper->images, image, entry);
    free(image->key);
    free(image);
}

static void go_on_from(struct snapshot_reaper *reaper, struct unwanted *image);

static void on_removed(void *context, const struct error *error)
{
    struct snapshot_reaper *reaper = context;
    struct unwanted *image = reaper->current;
    struct unwanted *next = TAILQ_NEXT(image, entry);

    if (!error || (error->kind == ERROR_NOT_FOUND && timer_wall_clock() > image->may_come_until)) {
        store_forget_snapshot(pool_store(reaper->pool), image->key);
        drop(reaper, image);
        /* Its parent may be free now. */
        reaper->interval = FIRST_ROUND_INTERVAL;
    } else {
        log_debug("the image of snapshot %s is not removed yet: %s", image->key, error->message);
    }
    go_on_from(reaper, next);
}

static void go_on_from(struct snapshot_reaper *reaper, struct unwanted *image)
{
    struct backend *backend = pool_backend(reaper->pool);

    while (image && is_in_use(reaper, image->key))
        image = TAILQ_NEXT(image, entry);
    reaper->current = image;
    reaper->job = image ? backend->ops->uncommit(backend, image->key, on_removed, reaper) : NULL;
    if (image || TAILQ_EMPTY(&reaper->images))
        return;
    timer_set(reaper->timer, reaper->interval);
    reaper->interval = fmin(1.5 * reaper->interval, LAST_ROUND_INTERVAL);
}

static void on_timer(void *context)
{
    struct snapshot_reaper *reaper = context;

    if (!reaper->job)
        go_on_from(reaper, TAILQ_FIRST(&reaper->images));
}

void snapshot_reaper_add(struct snapshot_reaper *reaper, const char *key, bool may_come)
{
    struct unwanted *image = xmalloc(sizeof(*image));

    *image = (struct unwanted){
        .key = xstrdup(key),
        .may_come_until = may_come ? timer_wall_clock() + LATE_IMAGE_SECONDS : 0,
    };
    TAILQ_INSERT_HEAD(&reaper->images, image, entry);
    reaper->interval = FIRST_ROUND_INTERVAL;
    timer_wake(reaper->timer);
}

struct snapshot_reaper *snapshot_reaper_new(struct event_base *base, struct pool *pool)
{
    struct snapshot_reaper *reaper = xmalloc(sizeof(*reaper));

    *reaper = (struct snapshot_reaper){.pool = pool, .timer = timer_new(base, on_timer, reaper)};
    TAILQ_INIT(&reaper->images);
    return reaper;
}

void snapshot_reaper_free(struct snapshot_reaper *reaper)
{
    struct unwanted *next;

    if (!reaper)
        return;
    job_cancel(reaper->job);
    for (struct unwanted *image = TAILQ_FIRST(&reaper->images); image; image = next) {
        next = TAILQ_NEXT(image, entry);
        drop(reaper, image);
    }
    timer_free(reaper->timer);
    free(reaper);
}
