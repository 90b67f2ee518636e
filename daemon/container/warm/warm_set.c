#include "daemon/container/warm/warm_set.h"

#include <stdlib.h>

struct warm_member {
    struct container *container;
    TAILQ_ENTRY(warm_member) entry;
};

void warm_set_init(struct warm_set *set, void (*changed)(void *context), void *context)
{
    *set = (struct warm_set){.changed = changed, .context = context};
    TAILQ_INIT(&set->list);
}

void warm_set_clear(struct warm_set *set)
{
    while (set->count > 0)
        container_free(warm_set_take_newest(set));
}

void warm_set_add(struct warm_set *set, struct container *container)
{
    struct warm_member *member = xmalloc(sizeof(*member));

    member->container = container;
    container_set_owner(container, set->changed, set->context);
    TAILQ_INSERT_TAIL(&set->list, member, entry);
    set->count++;
}

static struct container *take(struct warm_set *set, struct warm_member *member)
{
    if (!member)
        return NULL;

    struct container *container = member->container;
    TAILQ_REMOVE(&set->list, member, entry);
    set->count--;
    free(member);
    return container;
}

struct container *warm_set_take(struct warm_set *set, enum container_state state)
{
    struct warm_member *member;

    TAILQ_FOREACH(member, &set->list, entry)
        if (container_state(member->container) == state)
            break;
    return take(set, member);
}

struct container *warm_set_take_newest(struct warm_set *set)
{
    return take(set, TAILQ_LAST(&set->list, warm_members));
}

size_t warm_set_count(const struct warm_set *set, enum container_state state)
{
    const struct warm_member *member;
    size_t count = 0;

    TAILQ_FOREACH(member, &set->list, entry)
        count += container_state(member->container) == state;
    return count;
}
