#include "daemon/container/warm/warm_group.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/state_table.h"
#include "daemon/base/timer.h"
#include "daemon/container/warm/warm_set.h"

/* A refill keeps the engine busy: let the task that took a container make its first calls. */
#define REFILL_DELAY 0.025

#define FIRST_RETRY_INTERVAL 1.0
#define LAST_RETRY_INTERVAL 300.0

enum warm_state {
    WARM_FILLING, /* it makes whatever containers are missing */
    WARM_DELAYED, /* one was just leased */
    WARM_FAILED,  /* it waits to try again */
};

static const struct state_row states[] = {
    [WARM_FILLING] = {"filling", TO(WARM_DELAYED) | TO(WARM_FAILED)},
    [WARM_DELAYED] = {"delayed", TO(WARM_FILLING) | TO(WARM_FAILED)},
    [WARM_FAILED] = {"failed", TO(WARM_FILLING)},
};

struct warm_group {
    struct container_registry *registry;
    const struct warm_group_handler *handler;
    void *context;
    const struct settings *settings;
    char *key;
    uint64_t wanted;
    struct warm_set containers;

    const struct image *image; /* NULL until it is found */
    struct job *lookup;
    bool lookup_due;
    bool asked; /* by a call, since the image was last looked up */

    enum warm_state state;
    struct timer *pause;
    double retry_interval;
    struct error *last_error;
};

static void shrink(struct warm_group *group, uint64_t count)
{
    while (group->containers.count > count)
        group->handler->discard(group->context, warm_set_take_newest(&group->containers));
}

static void set_state(struct warm_group *group, enum warm_state state)
{
    const char *image = group->settings->image;

    state_table_check(states, "warm group of", image ? image : "a Dockerfile", group->state, state);
    group->state = state;
    if (state == WARM_FILLING)
        group->handler->wake(group->context);
    else
        timer_set(group->pause, state == WARM_DELAYED ? REFILL_DELAY : group->retry_interval);
}

static void resume(void *group)
{
    set_state(group, WARM_FILLING);
}

static void back_off(struct warm_group *group, const struct error *error)
{
    if (!group->last_error || strcmp(group->last_error->message, error->message) != 0)
        log_warning("a warm container is missing: %s", error->message);
    error_free(group->last_error);
    group->last_error = error_copy(error);
    set_state(group, WARM_FAILED);
    group->retry_interval = fmin(2 * group->retry_interval, LAST_RETRY_INTERVAL);
}

static void on_image(void *context, const struct error *error, const struct image *image)
{
    struct warm_group *group = context;

    group->lookup = NULL;
    group->asked = false;
    group->handler->wake(group->context);
    if (error) {
        group->lookup_due = true;
        back_off(group, error);
    }
    /* While the engine is away, the image is as likely the same as not. */
    if (error && error->retryable)
        return;
    if (!image || !group->image || strcmp(image->id, group->image->id) != 0) {
        shrink(group, 0);
        image_unref(group->image);
        group->image = image ? image_ref(image) : NULL;
    }
}

static void ignore_progress(void *context, struct bytes text)
{
    (void)context;
    (void)text;
}

void warm_group_advance(struct warm_group *group)
{
    struct backend *backend = container_registry_backend(group->registry);
    struct container *lost;

    while ((lost = warm_set_take(&group->containers, CONTAINER_LOST))) {
        back_off(group, container_error(lost));
        group->handler->discard(group->context, lost);
    }
    if (group->wanted == 0 || group->state != WARM_FILLING || group->lookup)
        return;
    if (group->lookup_due) {
        group->lookup_due = false;
        group->lookup = backend->ops->find_image(
            backend, group->settings, group->asked ? ignore_progress : NULL, on_image, group);
        return;
    }
    while (group->containers.count < group->wanted)
        warm_set_add(&group->containers,
                     container_create(group->registry, &(struct container_spec){
                                                           .image = group->image,
                                                           .settings = group->settings,
                                                           .background = true,
                                                       }));
}

void warm_group_refresh(struct warm_group *group)
{
    group->lookup_due = true;
    resume(group);
}

void warm_group_resize(struct warm_group *group, uint64_t count, bool asked)
{
    group->wanted = count;
    group->asked = asked;
    shrink(group, count);
    warm_group_refresh(group);
}

struct container *warm_group_lease(struct warm_group *group, const struct image *image,
                                   const char *key)
{
    if (!group->image || strcmp(group->image->id, image->id) != 0 || strcmp(group->key, key) != 0)
        return NULL;

    struct container *container = warm_set_take(&group->containers, CONTAINER_READY);
    if (container && group->state == WARM_FILLING) {
        group->retry_interval = FIRST_RETRY_INTERVAL;
        set_state(group, WARM_DELAYED);
    }
    return container;
}

static bool has_same(const struct settings *a, const struct settings *b, const char *name)
{
    return json_equal(settings_value(a, name), settings_value(b, name));
}

bool warm_group_is_for(const struct warm_group *group, const struct settings *settings)
{
    AUTO_FREE char *key = settings_start_key(settings);

    return strcmp(group->key, key) == 0 && has_same(group->settings, settings, "image") &&
           has_same(group->settings, settings, "dockerfile_dir");
}

const struct settings *warm_group_settings(const struct warm_group *group)
{
    return group->settings;
}

uint64_t warm_group_wanted(const struct warm_group *group)
{
    return group->wanted;
}

size_t warm_group_ready_count(const struct warm_group *group)
{
    return group->asked ? 0 : warm_set_count(&group->containers, CONTAINER_READY);
}

const struct error *warm_group_error(const struct warm_group *group)
{
    return group->state == WARM_FAILED ? group->last_error : NULL;
}

struct warm_group *warm_group_new(struct container_registry *registry,
                                  const struct settings *settings,
                                  const struct warm_group_handler *handler, void *context)
{
    struct warm_group *group = xmalloc(sizeof(*group));

    *group = (struct warm_group){
        .registry = registry,
        .handler = handler,
        .context = context,
        .settings = settings_ref(settings),
        .key = settings_start_key(settings),
        .pause = timer_new(container_registry_base(registry), resume, group),
        .retry_interval = FIRST_RETRY_INTERVAL,
    };
    warm_set_init(&group->containers, handler->wake, context);
    return group;
}

void warm_group_free(struct warm_group *group)
{
    warm_set_clear(&group->containers);
    job_cancel(group->lookup);
    timer_free(group->pause);
    image_unref(group->image);
    settings_unref(group->settings);
    error_free(group->last_error);
    free(group->key);
    free(group);
}
