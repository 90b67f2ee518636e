#include "daemon/container/container_registry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"

/* The engine may finish a create long after whoever asked for it has gone, so one look is too few.
 */
#define FIRST_SWEEP_INTERVAL 0.5
#define LAST_SWEEP_INTERVAL 300.0

struct fleet_watch {
    const char *name;
    void (*changed)(void *context);
    void *context;
    LIST_ENTRY(fleet_watch) entry;
};

struct fleet {
    struct event_base *base;
    struct backend *backend;
    char *owner;
    json_t *names; /* a set */
    LIST_HEAD(, fleet_watch) watches;
    struct timer *timer;
    double interval;
    struct job *job;
    json_t *listed; /* what the sweep has still to look at */
};

static void remove_next_stray(struct fleet *fleet);

static void on_removed(void *context, const struct error *error)
{
    if (error)
        log_warning("a stray container could not be removed: %s", error->message);
    remove_next_stray(context);
}

static void remove_next_stray(struct fleet *fleet)
{
    fleet->job = NULL;
    while (!fleet->job && json_array_size(fleet->listed) > 0) {
        size_t last = json_array_size(fleet->listed) - 1;
        const char *name = json_string_value(json_array_get(fleet->listed, last));

        if (!json_object_get(fleet->names, name)) {
            log_info("removing the stray container %s", name);
            fleet->job = fleet->backend->ops->remove(fleet->backend, name, on_removed, fleet);
        }
        json_array_remove(fleet->listed, last);
    }
    if (fleet->job)
        return;
    timer_set(fleet->timer, fleet->interval);
    fleet->interval = fmin(2 * fleet->interval, LAST_SWEEP_INTERVAL);
}

static void on_listed(void *context, const struct error *error, const json_t *names)
{
    struct fleet *fleet = context;

    json_decref(fleet->listed);
    fleet->listed = error ? NULL : json_deep_copy(names);
    remove_next_stray(fleet);
}

static void on_timer(void *context)
{
    struct fleet *fleet = context;

    if (!fleet->job)
        fleet->job = fleet->backend->ops->list(fleet->backend, on_listed, fleet);
}

void fleet_sweep(struct fleet *fleet)
{
    fleet->interval = FIRST_SWEEP_INTERVAL;
    timer_wake(fleet->timer);
}

struct fleet_watch *fleet_watch(struct fleet *fleet, const char *name,
                                void (*changed)(void *context), void *context)
{
    struct fleet_watch *watch = xmalloc(sizeof(*watch));

    *watch = (struct fleet_watch){.name = name, .changed = changed, .context = context};
    LIST_INSERT_HEAD(&fleet->watches, watch, entry);
    return watch;
}

void fleet_watch_drop(struct fleet_watch *watch)
{
    LIST_REMOVE(watch, entry);
    free(watch);
}

void fleet_note_appeared(struct fleet *fleet, const char *name)
{
    if (!json_object_get(fleet->names, name))
        fleet_sweep(fleet);
}

void fleet_note_changed(struct fleet *fleet, const char *name)
{
    struct fleet_watch *watch;

    LIST_FOREACH(watch, &fleet->watches, entry)
        if (!name || strcmp(watch->name, name) == 0)
            watch->changed(watch->context);
    if (!name)
        fleet_sweep(fleet);
}

struct fleet *fleet_new(struct event_base *base, struct backend *backend, const char *owner)
{
    struct fleet *fleet = xmalloc(sizeof(*fleet));

    *fleet = (struct fleet){
        .base = base,
        .backend = backend,
        .owner = xstrdup(owner),
        .names = json_object(),
        .timer = timer_new(base, on_timer, fleet),
        .interval = FIRST_SWEEP_INTERVAL,
    };
    return fleet;
}

void fleet_free(struct fleet *fleet)
{
    if (!fleet)
        return;
    job_cancel(fleet->job);
    timer_free(fleet->timer);
    json_decref(fleet->listed);
    json_decref(fleet->names);
    free(fleet->owner);
    free(fleet);
}

struct event_base *fleet_base(const struct fleet *fleet)
{
    return fleet->base;
}

struct backend *fleet_backend(const struct fleet *fleet)
{
    return fleet->backend;
}

char *fleet_new_name(const struct fleet *fleet)
{
    return backend_name_container(fleet->owner);
}

void fleet_enlist(struct fleet *fleet, const char *name)
{
    json_object_set_new_nocheck(fleet->names, name, json_true());
}

void fleet_discharge(struct fleet *fleet, const char *name)
{
    json_object_del(fleet->names, name);
}
