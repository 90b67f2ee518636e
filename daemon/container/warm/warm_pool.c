#include "daemon/container/warm/warm_pool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/container/warm/warm_group.h"
#include "daemon/container/warm/warm_set.h"
#include "daemon/policy/policy.h"

struct warm_wait {
    struct order *order; /* NULL once it has been called back */
    uint64_t earlier_count;
    warm_done_fn *done;
    void *context;
    TAILQ_ENTRY(warm_wait) entry;
};

/* One user's standing order for containers of one kind. */
struct order {
    const struct caller *owner;
    struct reserve *reserve;
    uint64_t configured; /* what the profiles ask for */
    TAILQ_HEAD(, warm_wait) waits;
    TAILQ_ENTRY(order) entry;
};

struct warm {
    struct fleet *fleet;
    const struct config *config;
    const struct caller *trusted; /* under whom the profiles and all trusted users keep counts */
    TAILQ_HEAD(, order) orders;
    struct spares leaving;
    struct timer *advance;
    void (*changed)(void *context);
    void *context;
};

static void wake(void *context)
{
    struct warm *warm = context;

    timer_wake(warm->advance);
}

void warm_discard(struct warm *warm, struct container *container)
{
    spares_add(&warm->leaving, container);
    container_remove(container);
}

static void on_discard(void *warm, struct container *container)
{
    warm_discard(warm, container);
}

/* Orders. */

static struct order *get_order(struct warm *warm, const struct caller *owner,
                               const struct settings *settings)
{
    static const struct reserve_handler handler = {wake, on_discard};
    struct order *order;

    TAILQ_FOREACH(order, &warm->orders, entry)
        if (caller_same(order->owner, owner) && reserve_is_for(order->reserve, settings))
            return order;
    order = xmalloc(sizeof(*order));
    *order = (struct order){caller_ref(owner), reserve_new(warm->fleet, settings, &handler, warm)};
    TAILQ_INIT(&order->waits);
    TAILQ_INSERT_TAIL(&warm->orders, order, entry);
    wake(warm);
    return order;
}

static void free_order(struct warm *warm, struct order *order)
{
    TAILQ_REMOVE(&warm->orders, order, entry);
    reserve_free(order->reserve);
    caller_unref(order->owner);
    free(order);
}

static void serve_waits(struct order *order)
{
    const struct error *failure = reserve_error(order->reserve);
    AUTO_ERROR struct error *error = failure ? error_copy(failure) : NULL;
    size_t ready = reserve_ready_count(order->reserve);
    struct warm_wait *wait = TAILQ_FIRST(&order->waits);

    if (!wait || (!error && ready < reserve_wanted(order->reserve)))
        return;
    if (error)
        reserve_want(order->reserve, wait->earlier_count, false);
    while ((wait = TAILQ_FIRST(&order->waits))) {
        TAILQ_REMOVE(&order->waits, wait, entry);
        wait->order = NULL;
        wait->done(wait->context, error, ready);
    }
}

static void advance(void *context)
{
    struct warm *warm = context;
    struct container *gone;
    struct order *next;

    for (struct order *order = TAILQ_FIRST(&warm->orders); order; order = next) {
        next = TAILQ_NEXT(order, entry);
        reserve_advance(order->reserve);
        serve_waits(order);
        if (reserve_wanted(order->reserve) == 0)
            free_order(warm, order);
    }
    while ((gone = spares_take(&warm->leaving, CONTAINER_GONE)))
        container_free(gone);
    warm->changed(warm->context);
}

/* The setting that ties a container to one task from its start, or NULL. */
static const char *find_obstacle(const struct settings *settings)
{
    for (size_t i = 0; i < json_array_size(settings->ports); i++)
        if (settings_port(settings, i).host_port != 0)
            return "ports";
    return settings->persistent ? "persistent" : NULL;
}

/* Warm containers do not count as sandboxes, but are held to the same numbers. */
static struct error *check_room(const struct warm *warm, const struct order *changed,
                                uint64_t count)
{
    uint64_t share = policy_max_sandboxes(warm->config->policy, changed->owner);
    uint64_t bound = warm->config->max_sandboxes;
    uint64_t all = count, own = count;
    const struct order *order;

    if (count <= reserve_wanted(changed->reserve))
        return NULL;
    TAILQ_FOREACH(order, &warm->orders, entry) {
        uint64_t wanted = order == changed ? 0 : reserve_wanted(order->reserve);

        all += wanted;
        own += caller_same(order->owner, changed->owner) ? wanted : 0;
    }
    if (all <= bound && own <= share &&
        (caller_is_trusted(changed->owner) || warm->leaving.count <= bound))
        return NULL;
    return error_new(ERROR_CAPACITY,
                     "at most %" PRIu64 " containers may be kept warm, or be on their way out; ask "
                     "for fewer, or end an earlier prewarm with count: 0",
                     own > share ? share : bound);
}

struct error *warm_keep(struct warm *warm, const struct caller *caller,
                        const struct settings *settings, uint64_t count, warm_done_fn *done,
                        void *context, struct warm_wait **wait)
{
    const char *obstacle = find_obstacle(settings);

    if (obstacle)
        return error_param(ERROR_INVALID_PARAMS, obstacle,
                           "a container with persistent files or a fixed host port is made for "
                           "one task, and cannot be kept warm; leave %s out",
                           obstacle);

    struct order *order =
        get_order(warm, caller_is_trusted(caller) ? warm->trusted : caller, settings);
    struct error *error = check_room(warm, order, count);
    if (error)
        return error;
    *wait = xmalloc(sizeof(**wait));
    **wait = (struct warm_wait){order, reserve_wanted(order->reserve), done, context};
    TAILQ_INSERT_TAIL(&order->waits, *wait, entry);
    reserve_want(order->reserve, count, true);
    return NULL;
}

void warm_wait_drop(struct warm_wait *wait)
{
    if (wait && wait->order)
        TAILQ_REMOVE(&wait->order->waits, wait, entry);
    free(wait);
}

void warm_drain(struct warm *warm, const char *image)
{
    struct order *order;

    TAILQ_FOREACH(order, &warm->orders, entry) {
        const char *own = reserve_settings(order->reserve)->image;

        if (!image || (own && strcmp(own, image) == 0))
            reserve_want(order->reserve, 0, false);
    }
}

void warm_refresh(struct warm *warm)
{
    struct order *order;

    TAILQ_FOREACH(order, &warm->orders, entry)
        reserve_refresh(order->reserve);
}

struct container *warm_take(struct warm *warm, const struct image *image,
                            const struct settings *settings)
{
    AUTO_FREE char *key = settings_start_key(settings);
    struct container *container = NULL;
    struct order *order;

    TAILQ_FOREACH(order, &warm->orders, entry)
        if ((container = reserve_take(order->reserve, image, key)))
            break;
    return container;
}

size_t warm_ready_count(const struct warm *warm)
{
    const struct order *order;
    size_t count = 0;

    TAILQ_FOREACH(order, &warm->orders, entry)
        count += reserve_ready_count(order->reserve);
    return count;
}

size_t warm_leaving_count(const struct warm *warm)
{
    return warm->leaving.count - spares_count(&warm->leaving, CONTAINER_STUCK) -
           spares_count(&warm->leaving, CONTAINER_GONE);
}

static uint64_t count_configured(const struct config *config, const struct reserve *reserve)
{
    uint64_t count = 0;

    for (size_t i = 0; i < config->profile_count; i++)
        if (reserve_is_for(reserve, config->profiles[i].settings))
            count += config->profiles[i].warm;
    return count;
}

static void order_for_profile(struct warm *warm, const struct profile *profile)
{
    const char *obstacle = find_obstacle(profile->settings);

    if (obstacle)
        log_info("profile %s keeps no warm container, because of its %s", profile->name, obstacle);
    else
        get_order(warm, warm->trusted, profile->settings);
}

void warm_reconfigure(struct warm *warm)
{
    const struct config *config = warm->config;
    struct order *order;

    for (size_t i = 0; i < config->profile_count; i++)
        if (config->profiles[i].warm > 0)
            order_for_profile(warm, &config->profiles[i]);
    TAILQ_FOREACH(order, &warm->orders, entry) {
        uint64_t count =
            caller_is_trusted(order->owner) ? count_configured(config, order->reserve) : 0;

        if (count != order->configured)
            reserve_want(order->reserve, count, false);
        order->configured = count;
    }
}

struct warm *warm_new(struct fleet *fleet, const struct config *config,
                      void (*changed)(void *context), void *context)
{
    struct warm *warm = xmalloc(sizeof(*warm));

    *warm = (struct warm){
        .fleet = fleet,
        .config = config,
        .trusted = caller_new_user(0, 0),
        .advance = timer_new(fleet_base(fleet), advance, warm),
        .changed = changed,
        .context = context,
    };
    TAILQ_INIT(&warm->orders);
    spares_init(&warm->leaving, wake, warm);
    warm_reconfigure(warm);
    return warm;
}

void warm_free(struct warm *warm)
{
    if (!warm)
        return;
    while (!TAILQ_EMPTY(&warm->orders))
        free_order(warm, TAILQ_FIRST(&warm->orders));
    spares_clear(&warm->leaving);
    timer_free(warm->advance);
    caller_unref(warm->trusted);
    free(warm);
}
