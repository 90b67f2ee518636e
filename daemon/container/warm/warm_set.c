#include "daemon/container/warm/warm_set.h"

#include <stdlib.h>
#include <string.h>

#define MAX_REMOVING 8

void warm_set_clear(struct warm_set *set)
{
    while (set->count > 0)
        container_free(set->items[--set->count]);
    free(TAKE(set->items));
}

void warm_set_add(struct warm_set *set, struct container *container)
{
    container_set_owner(container, set->changed, set->context);
    set->items = xreallocarray(set->items, set->count + 1, sizeof(struct container *));
    set->items[set->count++] = container;
}

struct container *warm_set_take(struct warm_set *set, enum container_state state)
{
    for (size_t i = 0; i < set->count; i++) {
        struct container *container = set->items[i];

        if (container_state(container) != state)
            continue;
        memmove(&set->items[i], &set->items[i + 1],
                (--set->count - i) * sizeof(struct container *));
        return container;
    }
    return NULL;
}

size_t warm_set_count(const struct warm_set *set, enum container_state state)
{
    size_t count = 0;

    for (size_t i = 0; i < set->count; i++)
        count += container_state(set->items[i]) == state;
    return count;
}

void warm_set_start(struct warm_set *set, struct container_registry *registry,
                    const struct image *image, const struct settings *settings)
{
    const struct container_spec spec = {.image = image, .settings = settings, .background = true};

    warm_set_add(set, container_create(registry, &spec));
}

size_t warm_set_count_starting(const struct warm_set *set)
{
    return warm_set_count(set, CONTAINER_CREATING) + warm_set_count(set, CONTAINER_STARTING);
}

void warm_set_discard(struct warm_set *leaving, struct container *container)
{
    warm_set_add(leaving, container);
    /* Left to wait, one that is not ready would go on to start. */
    if (container_state(container) != CONTAINER_READY)
        container_remove(container);
    leaving->changed(leaving->context);
}

void warm_set_shrink(struct warm_set *set, uint64_t count, struct warm_set *leaving)
{
    while (set->count > count)
        warm_set_discard(leaving, set->items[--set->count]);
}

void warm_set_remove_some(struct warm_set *leaving)
{
    size_t begun = 0;

    for (size_t i = 0; i < leaving->count && begun < MAX_REMOVING; i++) {
        enum container_state state = container_state(leaving->items[i]);

        if (state == CONTAINER_STUCK || state == CONTAINER_GONE)
            continue;
        if (state != CONTAINER_REMOVING)
            container_remove(leaving->items[i]);
        begun++;
    }
}
