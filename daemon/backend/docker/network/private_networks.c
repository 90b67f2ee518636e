#include "daemon/backend/docker/network/private_networks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/backend/docker/network/private_network_create.h"
#include "daemon/base/log.h"
#include "daemon/base/timer.h"

struct private_network {
    struct private_networks *all;
    LIST_ENTRY(private_network) entry;
    char *name;
    json_t *members;  /* its keys are containers' names */
    struct job *step; /* making or removing it; no caller can cancel that */
    bool exists;
    bool may_exist;
    const char *leak;
    struct error *failure; /* of making it, until the waiters have been told */
};

enum wait {
    WAIT_JOIN,
    WAIT_LEAVE,
    WAIT_SETTLE
};

struct waiter {
    struct job job;
    struct private_networks *all;
    TAILQ_ENTRY(waiter) entry;
    enum wait wait;
    json_t *names; /* of the networks that it waits for */
    network_fn *joined;
    backend_done_fn *done;
    void *context;
};

struct private_networks {
    struct docker *docker;
    struct subnet_cursor cursor;
    LIST_HEAD(, private_network) networks;
    TAILQ_HEAD(, waiter) waiters;
    struct timer *advance;
    struct job *review;
    json_t *found;         /* the names of the networks that the review is counting for */
    json_t *departed;      /* keys: the containers that left meanwhile, which it may yet list */
    bool is_counted;       /* a review has succeeded; until then nothing is made or removed */
    struct error *failure; /* of the review, until the waiters have been told */
};

static bool is_of_kind(const struct private_networks *all, enum owned_kind kind, const char *name)
{
    AUTO_FREE char *prefix = ownership_name(&all->docker->ownership, kind, "");

    return strncmp(name, prefix, strlen(prefix)) == 0;
}

bool private_networks_covers(const struct private_networks *networks, const char *name)
{
    return is_of_kind(networks, OWNED_GROUP, name) || is_of_kind(networks, OWNED_UPLINK, name);
}

static struct private_network *find(const struct private_networks *all, const char *name)
{
    struct private_network *network;

    LIST_FOREACH(network, &all->networks, entry)
        if (strcmp(network->name, name) == 0)
            return network;
    return NULL;
}

static struct private_network *find_or_add(struct private_networks *all, const char *name)
{
    struct private_network *network = find(all, name);

    if (network)
        return network;
    network = xmalloc(sizeof(*network));
    *network = (struct private_network){all, .name = xstrdup(name), .members = json_object()};
    LIST_INSERT_HEAD(&all->networks, network, entry);
    return network;
}

static void network_free(struct private_network *network)
{
    LIST_REMOVE(network, entry);
    job_cancel(network->step);
    error_free(network->failure);
    json_decref(network->members);
    free(network->name);
    free(network);
}

/* Waiters. */

static void waiter_free(struct job *job)
{
    struct waiter *waiter = (struct waiter *)job;

    TAILQ_REMOVE(&waiter->all->waiters, waiter, entry);
    json_decref(waiter->names);
    free(waiter);
}

static struct job *wait_for(struct waiter wanted)
{
    struct waiter *waiter = xmalloc(sizeof(*waiter));

    *waiter = wanted;
    waiter->job.cancel = waiter_free;
    TAILQ_INSERT_TAIL(&waiter->all->waiters, waiter, entry);
    timer_wake(waiter->all->advance);
    return &waiter->job;
}

static struct private_network *awaited(const struct waiter *waiter, size_t index)
{
    return find(waiter->all, json_string_value(json_array_get(waiter->names, index)));
}

static bool is_leaving(const struct private_network *network)
{
    return network && json_object_size(network->members) == 0;
}

static bool is_due(const struct waiter *waiter)
{
    const struct private_networks *all = waiter->all;
    const struct private_network *network;

    if (!all->is_counted)
        return all->failure != NULL;
    if (waiter->wait == WAIT_JOIN) {
        network = awaited(waiter, 0);
        return !network || network->exists || network->failure;
    }
    if (waiter->wait == WAIT_SETTLE) {
        LIST_FOREACH(network, &all->networks, entry)
            if (network->step || is_leaving(network))
                return false;
        return !all->review;
    }
    for (size_t i = 0; i < json_array_size(waiter->names); i++)
        if (is_leaving(awaited(waiter, i)))
            return false;
    return true;
}

static struct error *join_failure(const struct private_networks *all,
                                  const struct private_network *network)
{
    if (!all->is_counted)
        return error_copy(all->failure);
    if (!network)
        return error_new(ERROR_CANCELLED, "the container was removed");
    return network->failure ? error_copy(network->failure) : NULL;
}

static void tell(struct waiter *waiter)
{
    const struct waiter told = *waiter;
    const struct private_network *network = told.wait == WAIT_JOIN ? awaited(waiter, 0) : NULL;

    waiter_free(&waiter->job);
    if (told.wait != WAIT_JOIN) {
        told.done(told.context, NULL);
        return;
    }

    AUTO_ERROR struct error *error = join_failure(told.all, network);

    told.joined(told.context, error,
                &(struct network){network ? network->name : NULL, network ? network->leak : NULL});
}

/* A callback may add or cancel other waiters. */
static bool tell_next(struct private_networks *all)
{
    struct waiter *waiter;

    TAILQ_FOREACH(waiter, &all->waiters, entry) {
        if (is_due(waiter)) {
            tell(waiter);
            return true;
        }
    }
    return false;
}

/* Making and removing. */

static void on_made(void *context, const struct error *error, const struct network *made)
{
    struct private_network *network = context;

    network->step = NULL;
    network->exists = !error;
    network->leak = made->leak;
    network->failure = error ? error_copy(error) : NULL;
    timer_wake(network->all->advance);
}

/* One that stays is found again by a review. */
static void on_removed(void *context, const struct engine_reply *reply)
{
    struct private_network *network = context;

    if (reply->error && reply->status != REPLY_NOT_FOUND)
        log_warning("the network %s could not be removed: %s", network->name,
                    reply->error->message);
    network->step = NULL;
    network->may_exist = false;
    timer_wake(network->all->advance);
}

static void make_if_awaited(const struct waiter *waiter)
{
    struct private_networks *all = waiter->all;
    struct private_network *network = waiter->wait == WAIT_JOIN ? awaited(waiter, 0) : NULL;

    if (!network || network->step || network->exists)
        return;
    network->may_exist = true;
    network->step = private_network_create(
        all->docker, is_of_kind(all, OWNED_GROUP, network->name) ? OWNED_GROUP : OWNED_UPLINK,
        network->name, &all->cursor, on_made, network);
}

static void remove_if_empty(struct private_network *network)
{
    if (network->step || !is_leaving(network))
        return;
    network->exists = false;
    if (network->may_exist)
        network->step = engine_ask(network->all->docker->engine, "DELETE", "/networks/{}",
                                   network->name, on_removed, network);
    else
        network_free(network);
}

static void advance(void *context)
{
    struct private_networks *all = context;
    struct private_network *network, *next;
    struct waiter *waiter;

    for (network = LIST_FIRST(&all->networks); all->is_counted && network; network = next) {
        next = LIST_NEXT(network, entry);
        remove_if_empty(network);
    }
    while (tell_next(all))
        continue;
    error_free(TAKE(all->failure));
    LIST_FOREACH(network, &all->networks, entry)
        error_free(TAKE(network->failure));
    if (!all->is_counted && !TAILQ_EMPTY(&all->waiters))
        private_networks_review(all);
    TAILQ_FOREACH(waiter, &all->waiters, entry)
        if (all->is_counted)
            make_if_awaited(waiter);
}

/* The review. */

static void end_review(struct private_networks *all, const struct error *error)
{
    all->review = NULL;
    all->is_counted |= !error;
    error_free(TAKE_LEAVING(all->failure, error ? error_copy(error) : NULL));
    json_array_clear(all->found);
    json_object_clear(all->departed);
    timer_wake(all->advance);
}

/* Also of a network that was pruned while all its members were stopped. */
static void count_member(struct private_networks *all, const json_t *container)
{
    json_auto_t *alone = xcheck(json_pack("[O]", container));
    json_auto_t *owned = ownership_select(&all->docker->ownership, OWNED_SANDBOX, alone);
    const char *member = json_string_value(json_array_get(owned, 0));
    json_t *joined = json_object_get(json_object_get(container, "NetworkSettings"), "Networks");
    const char *name;
    json_t *endpoint;

    if (!member || json_object_get(all->departed, member))
        return;
    json_object_foreach(joined, name, endpoint)
        if (private_networks_covers(all, name))
            json_object_set_new(find_or_add(all, name)->members, member, json_true());
}

static void on_containers_listed(void *context, const struct engine_reply *reply)
{
    struct private_networks *all = context;

    for (size_t i = 0; !reply->error && i < json_array_size(all->found); i++)
        find_or_add(all, json_string_value(json_array_get(all->found, i)))->may_exist = true;
    for (size_t i = 0; i < json_array_size(reply->json); i++)
        count_member(all, json_array_get(reply->json, i));
    end_review(all, reply->error);
}

static struct job *list(struct private_networks *all, const char *path, engine_reply_fn *done)
{
    AUTO_FREE char *filter = ownership_filter(&all->docker->ownership);
    const struct engine_request request = {ENGINE_LOOKUP, "GET", path, .names = {filter}};

    return engine_call(all->docker->engine, &request, done, all);
}

static void note_unknown(struct private_networks *all, enum owned_kind kind, const json_t *listing)
{
    json_auto_t *names = ownership_select(&all->docker->ownership, kind, listing);

    for (size_t i = 0; i < json_array_size(names); i++) {
        const struct private_network *known =
            find(all, json_string_value(json_array_get(names, i)));

        if (!known || !known->may_exist)
            json_array_append(all->found, json_array_get(names, i));
    }
}

static void on_networks_listed(void *context, const struct engine_reply *reply)
{
    struct private_networks *all = context;

    note_unknown(all, OWNED_GROUP, reply->json);
    note_unknown(all, OWNED_UPLINK, reply->json);
    if (reply->error || (all->is_counted && json_array_size(all->found) == 0))
        end_review(all, reply->error);
    else
        all->review = list(all, "/containers/json?all=1&filters={}", on_containers_listed);
}

void private_networks_review(struct private_networks *networks)
{
    if (!networks->review)
        networks->review = list(networks, "/networks?filters={}", on_networks_listed);
}

/* The interface. */

struct job *private_networks_join(struct private_networks *networks, const char *name,
                                  const char *container, bool in_doubt, network_fn *done,
                                  void *context)
{
    struct private_network *network = find_or_add(networks, name);

    json_object_set_new(network->members, container, json_true());
    if (in_doubt)
        network->exists = false;
    return wait_for((struct waiter){.all = networks,
                                    .wait = WAIT_JOIN,
                                    .names = xcheck(json_pack("[s]", name)),
                                    .joined = done,
                                    .context = context});
}

struct job *private_networks_leave(struct private_networks *networks, const char *container,
                                   backend_done_fn *done, void *context)
{
    json_auto_t *emptied = xcheck(json_array());
    struct private_network *network;

    if (networks->review)
        json_object_set_new(networks->departed, container, json_true());
    LIST_FOREACH(network, &networks->networks, entry)
        if (json_object_del(network->members, container) == 0 && is_leaving(network))
            json_array_append_new(emptied, json_string(network->name));
    if (json_array_size(emptied) == 0)
        return NULL;
    return wait_for((struct waiter){.all = networks,
                                    .wait = WAIT_LEAVE,
                                    .names = TAKE(emptied),
                                    .done = done,
                                    .context = context});
}

struct job *private_networks_settle(struct private_networks *networks, backend_done_fn *done,
                                    void *context)
{
    private_networks_review(networks);
    return wait_for(
        (struct waiter){.all = networks, .wait = WAIT_SETTLE, .done = done, .context = context});
}

void private_networks_set_ranges(struct private_networks *networks, const json_t *ranges)
{
    json_decref(TAKE_LEAVING(networks->cursor.ranges, json_deep_copy(ranges)));
}

struct private_networks *private_networks_new(struct docker *docker, const json_t *ranges)
{
    struct private_networks *networks = xmalloc(sizeof(*networks));
    AUTO_FREE char *seed = xasprintf("%.4s", docker->ownership.owner);

    *networks = (struct private_networks){
        .docker = docker,
        /* Daemons that share an engine start in different places. */
        .cursor = {json_deep_copy(ranges), strtoul(seed, NULL, 16)},
        .advance = timer_new(docker->base, advance, networks),
        .found = xcheck(json_array()),
        .departed = xcheck(json_object()),
    };
    TAILQ_INIT(&networks->waiters);
    return networks;
}

void private_networks_free(struct private_networks *networks)
{
    struct private_network *network, *next;

    for (network = LIST_FIRST(&networks->networks); network; network = next) {
        next = LIST_NEXT(network, entry);
        network_free(network);
    }
    job_cancel(networks->review);
    timer_free(networks->advance);
    error_free(networks->failure);
    json_decref(networks->cursor.ranges);
    json_decref(networks->found);
    json_decref(networks->departed);
    free(networks);
}
