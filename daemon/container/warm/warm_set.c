#include "daemon/container/warm/warm_set.h"

#include <stdlib.h>
#include <string.h>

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
