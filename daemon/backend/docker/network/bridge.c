#include "daemon/backend/docker/network/bridge.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/backend/docker/api/list.h"

#define ICC_OPTION "com.docker.network.bridge.enable_icc"
#define MASQUERADE_OPTION "com.docker.network.bridge.enable_ip_masquerade"

TAILQ_HEAD(waiter_queue, waiter);

struct bridge {
    struct docker *docker;
    char *name;
    struct waiter_queue waiters;
    struct job *step;
    json_t *usual;  /* the options of the engine's own bridge */
    bool isolating; /* what the network that is being made is asked for */
};

struct waiter {
    struct job job;
    struct waiter_queue *queue;
    TAILQ_ENTRY(waiter) entry;
    network_fn *done;
    void *context;
};

struct removal {
    struct chain chain;
    struct docker *docker;
};

static void make(struct bridge *bridge, bool isolating);

static struct job *ask(struct docker *docker, const char *method, const char *network,
                       engine_reply_fn *done, void *context)
{
    return engine_ask(docker->engine, method, "/networks/{}", network, done, context);
}

static bool is_ours(const struct bridge *bridge, const json_t *network)
{
    return ownership_covers(&bridge->docker->ownership, OWNED_NETWORK, bridge->name,
                            json_object_get(network, "Labels"));
}

static void waiter_free(struct job *job)
{
    struct waiter *waiter = (struct waiter *)job;

    TAILQ_REMOVE(waiter->queue, waiter, entry);
    free(waiter);
}

/* An engine that may not use iptables cannot masquerade either, and shows it in no other way. */
const char *bridge_find_leak(const json_t *usual)
{
    if (strcmp(reply_string(usual, MASQUERADE_OPTION), "false") == 0)
        return "the engine seems not to use iptables, so sandboxes on `bridge` may reach each "
               "other";
    return NULL;
}

static const char *find_leak(const struct bridge *bridge, bool isolating)
{
    if (!isolating || engine_features(bridge->docker->engine)->lacks_isolation)
        return "this engine cannot keep sandboxes on `bridge` from reaching each other";
    return bridge_find_leak(bridge->usual);
}

static void finish(struct bridge *bridge, const struct error *error, const char *id, bool isolating)
{
    const struct network network = {.mode = id, .leak = find_leak(bridge, isolating)};
    struct waiter_queue served = TAILQ_HEAD_INITIALIZER(served);
    struct waiter *waiter;

    /* A callback may cancel another waiter, or start the next search. */
    bridge->step = NULL;
    TAILQ_CONCAT(&served, &bridge->waiters, entry);
    TAILQ_FOREACH(waiter, &served, entry)
        waiter->queue = &served;
    while ((waiter = TAILQ_FIRST(&served))) {
        AUTO_FREE struct waiter *taken = waiter;

        TAILQ_REMOVE(&served, waiter, entry);
        taken->done(taken->context, error, &network);
    }
}

static void on_made(void *context, const struct engine_reply *reply)
{
    struct bridge *bridge = context;
    const char *id = reply_string(reply->json, "Id");
    AUTO_ERROR struct error *lack = *id ? NULL : reply_lacks("the network's id");

    if (reply->error && bridge->isolating &&
        (strstr(reply->error->message, "inter-container") ||
         strstr(reply->error->message, ICC_OPTION)))
        make(bridge, false);
    else
        finish(bridge, reply->error ? reply->error : lack, id, bridge->isolating);
}

/* The engine's `mtu` is for its own bridge alone, and large packets would be lost without it. */
static void make(struct bridge *bridge, bool isolating)
{
    json_auto_t *body = xcheck(
        json_pack("{s:s, s:s, s:b, s:o, s:{s:s*, s:O*}}", "Name", bridge->name, "Driver", "bridge",
                  "CheckDuplicate", true, "Labels", ownership_labels(&bridge->docker->ownership),
                  "Options", ICC_OPTION, isolating ? "false" : NULL, BRIDGE_MTU_OPTION,
                  json_object_get(bridge->usual, BRIDGE_MTU_OPTION)));
    const struct engine_request request = {ENGINE_FOREGROUND, "POST", "/networks/create",
                                           .json = body};

    bridge->isolating = isolating;
    bridge->step = engine_call(bridge->docker->engine, &request, on_made, bridge);
}

struct error *bridge_check_found(const struct docker *docker, enum owned_kind kind,
                                 const char *name, const struct engine_reply *reply)
{
    if (reply->error)
        return error_copy(reply->error);
    if (!ownership_covers(&docker->ownership, kind, name, json_object_get(reply->json, "Labels")))
        return error_new(ERROR_ENGINE_ERROR,
                         "a network that lacks sandboxd's labels has the name that it needs: "
                         "remove it with `docker network rm %s`",
                         name);
    return *reply_string(reply->json, "Id") ? NULL : reply_lacks("the network's id");
}

static void on_found(void *context, const struct engine_reply *reply)
{
    struct bridge *bridge = context;
    const char *icc = reply_string(json_object_get(reply->json, "Options"), ICC_OPTION);
    AUTO_ERROR struct error *error =
        bridge_check_found(bridge->docker, OWNED_NETWORK, bridge->name, reply);

    if (reply->status == REPLY_NOT_FOUND)
        make(bridge, true);
    else
        finish(bridge, error, reply_string(reply->json, "Id"), strcmp(icc, "false") == 0);
}

static void on_usual_found(void *context, const struct engine_reply *reply)
{
    struct bridge *bridge = context;

    json_decref(bridge->usual);
    bridge->usual = json_deep_copy(json_object_get(reply->json, "Options"));
    if (reply->error && reply->status != REPLY_NOT_FOUND)
        finish(bridge, reply->error, NULL, false);
    else
        bridge->step = ask(bridge->docker, "GET", bridge->name, on_found, bridge);
}

struct job *bridge_wait(struct bridge *bridge, network_fn *done, void *context)
{
    struct waiter *waiter = xmalloc(sizeof(*waiter));

    *waiter = (struct waiter){{waiter_free}, &bridge->waiters, .done = done, .context = context};
    TAILQ_INSERT_TAIL(&bridge->waiters, waiter, entry);
    if (!bridge->step)
        bridge->step = ask(bridge->docker, "GET", "bridge", on_usual_found, bridge);
    return &waiter->job;
}

/* A refusal means that it is gone, or that someone else has joined it. */
static void on_deleted(void *context, const struct engine_reply *reply)
{
    chain_finish(context, reply->status == 0 ? reply->error : NULL);
}

static void delete_if_ours(void *context, const struct engine_reply *reply)
{
    struct removal *removal = context;
    struct docker *docker = removal->docker;

    if (is_ours(docker->bridge, reply->json))
        removal->chain.step =
            ask(docker, "DELETE", reply_string(reply->json, "Id"), on_deleted, removal);
    else
        on_deleted(removal, reply);
}

static void on_listed(void *context, const struct error *error, const json_t *names)
{
    struct removal *removal = context;
    struct docker *docker = removal->docker;

    if (error || json_array_size(names) > 0)
        chain_finish(removal, error);
    else
        removal->chain.step = ask(docker, "GET", docker->bridge->name, delete_if_ours, removal);
}

struct job *bridge_remove(struct docker *docker, backend_done_fn *done, void *context)
{
    struct removal *removal = chain_new(sizeof(*removal), NULL, done, context);

    removal->docker = docker;
    removal->chain.step = list_owned(docker, OWNED_SANDBOX, on_listed, removal);
    return &removal->chain.job;
}

struct bridge *bridge_new(struct docker *docker)
{
    struct bridge *bridge = xcalloc(1, sizeof(*bridge));

    bridge->docker = docker;
    bridge->name = ownership_name(&docker->ownership, OWNED_NETWORK, "0");
    TAILQ_INIT(&bridge->waiters);
    return bridge;
}

const char *bridge_name(const struct bridge *bridge)
{
    return bridge->name;
}

void bridge_free(struct bridge *bridge)
{
    job_cancel(bridge->step);
    json_decref(bridge->usual);
    free(bridge->name);
    free(bridge);
}
