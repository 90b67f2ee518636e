#include "daemon/container/container_registry.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"

/* The engine may finish a create long after its caller has gone, so one look is too few. */
#define FIRST_SWEEP_INTERVAL 0.5
#define LAST_SWEEP_INTERVAL 300.0

struct known {
    const char *name;
    void (*changed)(void *context);
    void *context;
};

static int compare_known(const void *a, const void *b)
{
    return strcmp(((const struct known *)a)->name, ((const struct known *)b)->name);
}

static struct known *find_known(const struct container_registry *registry, const char *name)
{
    struct known **found = tfind(&(struct known){name}, &registry->names, compare_known);

    return found ? *found : NULL;
}

static void remove_next_stray(struct container_registry *registry);

static void on_removed(void *context, const struct error *error)
{
    if (error)
        log_warning("a stray container could not be removed: %s", error->message);
    remove_next_stray(context);
}

static void remove_next_stray(struct container_registry *registry)
{
    registry->job = NULL;
    while (!registry->job && json_array_size(registry->listed) > 0) {
        size_t last = json_array_size(registry->listed) - 1;
        const char *name = json_string_value(json_array_get(registry->listed, last));

        if (!find_known(registry, name)) {
            log_info("removing the stray container %s", name);
            registry->job =
                registry->backend->ops->remove(registry->backend, name, on_removed, registry);
        }
        json_array_remove(registry->listed, last);
    }
    if (registry->job)
        return;
    timer_set(registry->timer, registry->interval);
    registry->interval = fmin(2 * registry->interval, LAST_SWEEP_INTERVAL);
}

static void on_listed(void *context, const struct error *error, const json_t *names)
{
    struct container_registry *registry = context;

    json_decref(registry->listed);
    registry->listed = error ? NULL : json_deep_copy(names);
    remove_next_stray(registry);
}

static void on_timer(void *context)
{
    struct container_registry *registry = context;

    if (!registry->job)
        registry->job = registry->backend->ops->list(registry->backend, on_listed, registry);
}

void container_registry_find_strays(struct container_registry *registry)
{
    registry->interval = FIRST_SWEEP_INTERVAL;
    timer_wake(registry->timer);
}

void container_registry_add(struct container_registry *registry, const char *name,
                            void (*changed)(void *context), void *context)
{
    struct known *known = find_known(registry, name);

    if (!known) {
        known = xcalloc(1, sizeof(*known) + strlen(name) + 1);
        known->name = memcpy(known + 1, name, strlen(name) + 1);
        xcheck(tsearch(known, &registry->names, compare_known));
    }
    if (changed)
        *known = (struct known){known->name, changed, context};
}

void container_registry_remove(struct container_registry *registry, const char *name)
{
    AUTO_FREE struct known *known = find_known(registry, name);

    tdelete(&(struct known){name}, &registry->names, compare_known);
}

void container_registry_note_appeared(struct container_registry *registry, const char *name)
{
    if (!find_known(registry, name))
        container_registry_find_strays(registry);
}

static void notify(const void *node, VISIT visit, int depth)
{
    const struct known *known = *(struct known *const *)node;

    (void)depth;
    if (known && known->changed && (visit == postorder || visit == leaf))
        known->changed(known->context);
}

void container_registry_note_changed(struct container_registry *registry, const char *name)
{
    if (name) {
        notify(&(struct known *){find_known(registry, name)}, leaf, 0);
    } else {
        twalk(registry->names, notify);
        container_registry_find_strays(registry);
    }
}

struct container_registry *container_registry_new(struct event_base *base, struct backend *backend,
                                                  const char *owner)
{
    struct container_registry *registry = xmalloc(sizeof(*registry));

    *registry = (struct container_registry){
        .base = base,
        .backend = backend,
        .owner = owner,
        .timer = timer_new(base, on_timer, registry),
        .interval = FIRST_SWEEP_INTERVAL,
    };
    return registry;
}

void container_registry_free(struct container_registry *registry)
{
    if (!registry)
        return;
    job_cancel(registry->job);
    timer_free(registry->timer);
    json_decref(registry->listed);
    tdestroy(registry->names, free);
    free(registry);
}
