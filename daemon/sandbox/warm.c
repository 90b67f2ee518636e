#include "daemon/sandbox/warm.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/alarm.h"
#include "daemon/log.h"

/* A refill keeps the engine busy. The task that took the container gets its first calls in before.
 */
#define REFILL_DELAY 0.025

#define FIRST_RETRY_INTERVAL 1.0
#define LAST_RETRY_INTERVAL 300.0

struct spare {
    struct container *container;
    TAILQ_ENTRY(spare) entry;
};

TAILQ_HEAD(spares, spare);

/* The containers of one kind. */
struct reserve {
    struct warm *warm;
    const struct settings *settings;
    char *key;
    uint64_t wanted;
    struct spares spares;
    size_t spare_count;

    const struct image *image; /* NULL until it is found */
    struct backend_job *lookup;
    bool lookup_due;

    struct alarm *pause;
    bool paused;
    double retry_interval;
    char *last_complaint;
    TAILQ_ENTRY(reserve) entry;
};

struct warm {
    struct fleet *fleet;
    TAILQ_HEAD(, reserve) reserves;
    struct spares leaving;
    struct alarm *advance;
    void (*changed)(void *context);
    void *context;
};

static void wake(void *context)
{
    struct warm *warm = context;

    alarm_wake(warm->advance);
}

static void spares_add(struct warm *warm, struct spares *spares, struct container *container)
{
    struct spare *spare = xmalloc(sizeof(*spare));

    spare->container = container;
    container_watch(container, wake, warm);
    TAILQ_INSERT_TAIL(spares, spare, entry);
}

static struct container *spares_take(struct spares *spares, struct spare *spare)
{
    struct container *container = spare->container;

    TAILQ_REMOVE(spares, spare, entry);
    free(spare);
    return container;
}

static struct spare *spares_find(const struct spares *spares, enum container_state state)
{
    struct spare *spare;

    TAILQ_FOREACH(spare, spares, entry)
        if (container_state(spare->container) == state)
            break;
    return spare;
}

static void spares_free(struct spares *spares)
{
    while (!TAILQ_EMPTY(spares))
        container_free(spares_take(spares, TAILQ_FIRST(spares)));
}

void warm_discard(struct warm *warm, struct container *container)
{
    if (!container)
        return;
    spares_add(warm, &warm->leaving, container);
    container_remove(container);
}

static struct container *reserve_take(struct reserve *reserve, struct spare *spare)
{
    reserve->spare_count--;
    return spares_take(&reserve->spares, spare);
}

static void reserve_shrink(struct reserve *reserve, uint64_t count)
{
    while (reserve->spare_count > count)
        warm_discard(reserve->warm, reserve_take(reserve, TAILQ_LAST(&reserve->spares, spares)));
}

static void reserve_pause(struct reserve *reserve, double seconds)
{
    reserve->paused = true;
    alarm_set(reserve->pause, seconds);
}

static void on_pause_over(void *context)
{
    struct reserve *reserve = context;

    reserve->paused = false;
    wake(reserve->warm);
}

static void reserve_back_off(struct reserve *reserve, const struct error *error)
{
    if (!reserve->last_complaint || strcmp(reserve->last_complaint, error->message) != 0) {
        log_warning("a warm container is missing: %s", error->message);
        free(reserve->last_complaint);
        reserve->last_complaint = xstrdup(error->message);
    }
    reserve_pause(reserve, reserve->retry_interval);
    reserve->retry_interval = fmin(2 * reserve->retry_interval, LAST_RETRY_INTERVAL);
}

static void on_image(void *context, const struct error *error, const struct image *image)
{
    struct reserve *reserve = context;

    reserve->lookup = NULL;
    if (error) {
        reserve->lookup_due = true;
        reserve_back_off(reserve, error);
    }
    /* While the engine is away, the image is as likely the same as not. */
    if (error && error->retryable)
        return;
    if (!image || !reserve->image || strcmp(image->id, reserve->image->id) != 0) {
        reserve_shrink(reserve, 0);
        image_unref(reserve->image);
        reserve->image = image ? image_ref(image) : NULL;
    }
    wake(reserve->warm);
}

static void reserve_advance(struct reserve *reserve)
{
    struct warm *warm = reserve->warm;
    struct backend *backend = fleet_backend(warm->fleet);
    struct spare *lost;

    while ((lost = spares_find(&reserve->spares, CONTAINER_LOST))) {
        reserve_back_off(reserve, container_error(lost->container));
        warm_discard(warm, reserve_take(reserve, lost));
    }
    reserve_shrink(reserve, reserve->wanted);
    if (reserve->wanted == 0 || reserve->paused || reserve->lookup)
        return;
    if (reserve->lookup_due) {
        reserve->lookup_due = false;
        reserve->lookup =
            backend->ops->find_image(backend, reserve->settings, NULL, on_image, reserve);
        return;
    }
    for (; reserve->spare_count < reserve->wanted; reserve->spare_count++)
        spares_add(warm, &reserve->spares,
                   container_create(warm->fleet, reserve->image, reserve->settings, true));
}

static void advance(void *context)
{
    struct warm *warm = context;
    struct reserve *reserve;
    struct spare *gone;

    TAILQ_FOREACH(reserve, &warm->reserves, entry)
        reserve_advance(reserve);
    while ((gone = spares_find(&warm->leaving, CONTAINER_GONE)))
        container_free(spares_take(&warm->leaving, gone));
    warm->changed(warm->context);
}

void warm_keep(struct warm *warm, const struct settings *settings, uint64_t count)
{
    struct reserve *reserve = xmalloc(sizeof(*reserve));

    *reserve = (struct reserve){
        .warm = warm,
        .settings = settings_ref(settings),
        .key = settings_start_key(settings),
        .wanted = count,
        .lookup_due = true,
        .pause = alarm_new(fleet_base(warm->fleet), on_pause_over, reserve),
        .retry_interval = FIRST_RETRY_INTERVAL,
    };
    TAILQ_INIT(&reserve->spares);
    TAILQ_INSERT_TAIL(&warm->reserves, reserve, entry);
    wake(warm);
}

static void reserve_free(struct warm *warm, struct reserve *reserve)
{
    TAILQ_REMOVE(&warm->reserves, reserve, entry);
    spares_free(&reserve->spares);
    backend_cancel(reserve->lookup);
    alarm_free(reserve->pause);
    image_unref(reserve->image);
    settings_unref(reserve->settings);
    free(reserve->key);
    free(reserve->last_complaint);
    free(reserve);
}

void warm_drain(struct warm *warm)
{
    while (!TAILQ_EMPTY(&warm->reserves)) {
        reserve_shrink(TAILQ_FIRST(&warm->reserves), 0);
        reserve_free(warm, TAILQ_FIRST(&warm->reserves));
    }
}

void warm_refresh(struct warm *warm)
{
    struct reserve *reserve;

    TAILQ_FOREACH(reserve, &warm->reserves, entry) {
        reserve->lookup_due = true;
        reserve->paused = false;
    }
    wake(warm);
}

struct container *warm_take(struct warm *warm, const struct image *image,
                            const struct settings *settings)
{
    AUTO_FREE char *key = settings_start_key(settings);
    struct reserve *reserve;

    TAILQ_FOREACH(reserve, &warm->reserves, entry) {
        struct spare *spare = spares_find(&reserve->spares, CONTAINER_READY);

        if (!spare || strcmp(reserve->image->id, image->id) != 0 || strcmp(reserve->key, key) != 0)
            continue;
        reserve->retry_interval = FIRST_RETRY_INTERVAL;
        if (!reserve->paused)
            reserve_pause(reserve, REFILL_DELAY);
        return reserve_take(reserve, spare);
    }
    return NULL;
}

size_t warm_ready_count(const struct warm *warm)
{
    const struct reserve *reserve;
    const struct spare *spare;
    size_t count = 0;

    TAILQ_FOREACH(reserve, &warm->reserves, entry)
        TAILQ_FOREACH(spare, &reserve->spares, entry)
            count += container_state(spare->container) == CONTAINER_READY;
    return count;
}

size_t warm_leaving_count(const struct warm *warm)
{
    const struct spare *spare;
    size_t count = 0;

    TAILQ_FOREACH(spare, &warm->leaving, entry)
        count += container_state(spare->container) < CONTAINER_STUCK;
    return count;
}

struct warm *warm_new(struct fleet *fleet, void (*changed)(void *context), void *context)
{
    struct warm *warm = xmalloc(sizeof(*warm));

    *warm = (struct warm){
        .fleet = fleet,
        .advance = alarm_new(fleet_base(fleet), advance, warm),
        .changed = changed,
        .context = context,
    };
    TAILQ_INIT(&warm->reserves);
    TAILQ_INIT(&warm->leaving);
    return warm;
}

void warm_free(struct warm *warm)
{
    if (!warm)
        return;
    while (!TAILQ_EMPTY(&warm->reserves))
        reserve_free(warm, TAILQ_FIRST(&warm->reserves));
    spares_free(&warm->leaving);
    alarm_free(warm->advance);
    free(warm);
}
