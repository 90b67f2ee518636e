#include "daemon/container/warm/warm_group.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/container/warm/warm_set.h"

/* A refill keeps the engine busy, so the task that took a container makes its first calls before.
 */
#define REFILL_DELAY 0.025

#define FIRST_RETRY_INTERVAL 1.0
#define LAST_RETRY_INTERVAL 300.0

struct reserve {
    struct fleet *fleet;
    const struct reserve_handler *handler;
    void *context;
    const struct settings *settings;
    char *key;
    uint64_t wanted;
    struct spares spares;

    const struct image *image; /* NULL until it is found */
    struct job *lookup;
    bool lookup_due;
    bool asked;

    struct timer *pause;
    bool paused;
    bool failed;
    double retry_interval;
    struct error *last_error;
};

static void shrink(struct reserve *reserve, uint64_t count)
{
    while (reserve->spares.count > count)
        reserve->handler->discard(reserve->context, spares_take_newest(&reserve->spares));
}

static void pause_for(struct reserve *reserve, double seconds)
{
    reserve->paused = true;
    timer_set(reserve->pause, seconds);
}

static void resume(void *context)
{
    struct reserve *reserve = context;

    reserve->paused = reserve->failed = false;
    reserve->handler->wake(reserve->context);
}

static void back_off(struct reserve *reserve, const struct error *error)
{
    if (!reserve->last_error || strcmp(reserve->last_error->message, error->message) != 0)
        log_warning("a warm container is missing: %s", error->message);
    error_free(reserve->last_error);
    reserve->last_error = error_copy(error);
    reserve->failed = true;
    pause_for(reserve, reserve->retry_interval);
    reserve->retry_interval = fmin(2 * reserve->retry_interval, LAST_RETRY_INTERVAL);
}

static void on_image(void *context, const struct error *error, const struct image *image)
{
    struct reserve *reserve = context;

    reserve->lookup = NULL;
    reserve->asked = false;
    reserve->handler->wake(reserve->context);
    if (error) {
        reserve->lookup_due = true;
        back_off(reserve, error);
    }
    /* While the engine is away, the image is as likely the same as not. */
    if (error && error->retryable)
        return;
    if (!image || !reserve->image || strcmp(image->id, reserve->image->id) != 0) {
        shrink(reserve, 0);
        image_unref(reserve->image);
        reserve->image = image ? image_ref(image) : NULL;
    }
}

static void ignore_progress(void *context, struct bytes text)
{
    (void)context;
    (void)text;
}

void reserve_advance(struct reserve *reserve)
{
    struct backend *backend = fleet_backend(reserve->fleet);
    struct container *lost;

    while ((lost = spares_take(&reserve->spares, CONTAINER_LOST))) {
        back_off(reserve, container_error(lost));
        reserve->handler->discard(reserve->context, lost);
    }
    if (reserve->wanted == 0 || reserve->paused || reserve->lookup)
        return;
    if (reserve->lookup_due) {
        reserve->lookup_due = false;
        reserve->lookup = backend->ops->find_image(
            backend, reserve->settings, reserve->asked ? ignore_progress : NULL, on_image, reserve);
        return;
    }
    while (reserve->spares.count < reserve->wanted)
        spares_add(&reserve->spares,
                   container_create(reserve->fleet, &(struct container_spec){
                                                        .image = reserve->image,
                                                        .settings = reserve->settings,
                                                        .background = true,
                                                    }));
}

void reserve_refresh(struct reserve *reserve)
{
    reserve->lookup_due = true;
    resume(reserve);
}

void reserve_want(struct reserve *reserve, uint64_t count, bool asked)
{
    reserve->wanted = count;
    reserve->asked = asked;
    shrink(reserve, count);
    reserve_refresh(reserve);
}

struct container *reserve_take(struct reserve *reserve, const struct image *image, const char *key)
{
    if (!reserve->image || strcmp(reserve->image->id, image->id) != 0 ||
        strcmp(reserve->key, key) != 0)
        return NULL;

    struct container *container = spares_take(&reserve->spares, CONTAINER_READY);
    if (container && !reserve->paused) {
        reserve->retry_interval = FIRST_RETRY_INTERVAL;
        pause_for(reserve, REFILL_DELAY);
    }
    return container;
}

static bool has_same(const struct settings *a, const struct settings *b, const char *name)
{
    return json_equal(settings_value(a, name), settings_value(b, name));
}

bool reserve_is_for(const struct reserve *reserve, const struct settings *settings)
{
    AUTO_FREE char *key = settings_start_key(settings);

    return strcmp(reserve->key, key) == 0 && has_same(reserve->settings, settings, "image") &&
           has_same(reserve->settings, settings, "dockerfile_dir");
}

const struct settings *reserve_settings(const struct reserve *reserve)
{
    return reserve->settings;
}

uint64_t reserve_wanted(const struct reserve *reserve)
{
    return reserve->wanted;
}

size_t reserve_ready_count(const struct reserve *reserve)
{
    return reserve->asked ? 0 : spares_count(&reserve->spares, CONTAINER_READY);
}

const struct error *reserve_error(const struct reserve *reserve)
{
    return reserve->failed ? reserve->last_error : NULL;
}

struct reserve *reserve_new(struct fleet *fleet, const struct settings *settings,
                            const struct reserve_handler *handler, void *context)
{
    struct reserve *reserve = xmalloc(sizeof(*reserve));

    *reserve = (struct reserve){
        .fleet = fleet,
        .handler = handler,
        .context = context,
        .settings = settings_ref(settings),
        .key = settings_start_key(settings),
        .pause = timer_new(fleet_base(fleet), resume, reserve),
        .retry_interval = FIRST_RETRY_INTERVAL,
    };
    spares_init(&reserve->spares, handler->wake, context);
    return reserve;
}

void reserve_free(struct reserve *reserve)
{
    spares_clear(&reserve->spares);
    job_cancel(reserve->lookup);
    timer_free(reserve->pause);
    image_unref(reserve->image);
    settings_unref(reserve->settings);
    error_free(reserve->last_error);
    free(reserve->key);
    free(reserve);
}
