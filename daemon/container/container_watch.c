#include "daemon/container/container_watch.h"

#include <stdlib.h>

#include "daemon/base/timer.h"

/* As long as a guest may take to confirm a kill. */
#define MAX_PAUSE_SECONDS 5.0
#define PAUSE_CHECK_SECONDS 1.0
#define RETRY_SECONDS 10.0

struct container_watch {
    struct container_registry *registry;
    const char *name;
    struct job *check;
    struct timer *timer;
    bool enabled;
    bool check_due;
    double paused_since; /* 0 unless it was last seen in a pause that is not expected */
    const struct container_watch_handler *handler;
    void *context;
};

static void check_after(struct container_watch *watch, double seconds)
{
    watch->check_due = true;
    timer_set(watch->timer, seconds);
}

static bool pause_has_lasted(struct container_watch *watch)
{
    enum expected_pause expected = watch->handler->expects_pause(watch->context);

    if (expected != EXPECTED_NONE) {
        watch->paused_since = 0;
        return expected == EXPECTED_LASTING;
    }
    if (watch->paused_since == 0)
        watch->paused_since = timer_now();
    return timer_now() - watch->paused_since >= MAX_PAUSE_SECONDS;
}

static void on_checked(void *context, const struct error *error,
                       const struct backend_examination *found)
{
    struct container_watch *watch = context;

    watch->check = NULL;
    if (error) {
        check_after(watch, RETRY_SECONDS);
    } else if (found->condition == BACKEND_PAUSED && !pause_has_lasted(watch)) {
        check_after(watch, PAUSE_CHECK_SECONDS);
    } else {
        watch->paused_since = 0;
        timer_wake(watch->timer);
        watch->handler->seen(watch->context, found);
    }
}

static void start_check(void *context)
{
    struct container_watch *watch = context;
    struct backend *backend = watch->registry->backend;

    if (!watch->enabled || !watch->check_due || watch->check)
        return;
    watch->check_due = false;
    watch->check = backend->ops->examine(backend, watch->name, on_checked, watch);
}

void container_watch_prompt(struct container_watch *watch)
{
    watch->check_due = true;
    timer_wake(watch->timer);
}

static void on_event(void *context)
{
    container_watch_prompt(context);
}

void container_watch_set_enabled(struct container_watch *watch, bool enabled)
{
    watch->check_due |= watch->check != NULL;
    job_cancel(TAKE(watch->check));
    watch->enabled = enabled;
    watch->paused_since = 0;
    timer_wake(watch->timer);
}

struct container_watch *container_watch_new(struct container_registry *registry, const char *name,
                                            const struct container_watch_handler *handler,
                                            void *context)
{
    struct container_watch *watch = xmalloc(sizeof(*watch));

    *watch = (struct container_watch){
        .registry = registry,
        .name = name,
        .timer = timer_new(registry->base, start_check, watch),
        .handler = handler,
        .context = context,
    };
    container_registry_add(registry, name, on_event, watch);
    return watch;
}

void container_watch_free(struct container_watch *watch)
{
    job_cancel(watch->check);
    container_registry_remove(watch->registry, watch->name);
    timer_free(watch->timer);
    free(watch);
}
