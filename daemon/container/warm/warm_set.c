#include "daemon/container/warm/warm_set.h"

#include <stdlib.h>

struct spare {
    struct container *container;
    TAILQ_ENTRY(spare) entry;
};

void spares_init(struct spares *spares, void (*changed)(void *context), void *context)
{
    *spares = (struct spares){.changed = changed, .context = context};
    TAILQ_INIT(&spares->list);
}

void spares_clear(struct spares *spares)
{
    while (spares->count > 0)
        container_free(spares_take_newest(spares));
}

void spares_add(struct spares *spares, struct container *container)
{
    struct spare *spare = xmalloc(sizeof(*spare));

    spare->container = container;
    container_watch(container, spares->changed, spares->context);
    TAILQ_INSERT_TAIL(&spares->list, spare, entry);
    spares->count++;
}

static struct container *take(struct spares *spares, struct spare *spare)
{
    if (!spare)
        return NULL;

    struct container *container = spare->container;
    TAILQ_REMOVE(&spares->list, spare, entry);
    spares->count--;
    free(spare);
    return container;
}

struct container *spares_take(struct spares *spares, enum container_state state)
{
    struct spare *spare;

    TAILQ_FOREACH(spare, &spares->list, entry)
        if (container_state(spare->container) == state)
            break;
    return take(spares, spare);
}

struct container *spares_take_newest(struct spares *spares)
{
    return take(spares, TAILQ_LAST(&spares->list, spare_list));
}

size_t spares_count(const struct spares *spares, enum container_state state)
{
    const struct spare *spare;
    size_t count = 0;

    TAILQ_FOREACH(spare, &spares->list, entry)
        count += container_state(spare->container) == state;
    return count;
}
