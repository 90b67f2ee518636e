#include "daemon/backend/docker/network/network_rejoin.h"

#include <string.h>

#include "daemon/backend/docker/network/bridge.h"
#include "daemon/backend/docker/network/private_networks.h"

struct rejoining {
    struct chain chain;
    struct docker *docker;
    char *container;
    json_t *left; /* for each network: its `name`, and the container's `endpoint` on it */
};

static void join_next(struct rejoining *rejoining);

static void rejoining_clear(void *chain)
{
    struct rejoining *rejoining = chain;

    json_decref(rejoining->left);
}

static void on_joined(void *context, const struct engine_reply *reply)
{
    struct rejoining *rejoining = context;

    json_array_remove(rejoining->left, 0);
    if (reply->error || json_array_size(rejoining->left) == 0)
        chain_finish(rejoining, reply->error);
    else
        join_next(rejoining);
}

static void on_network_found(void *context, const struct error *error,
                             const struct network *network)
{
    struct rejoining *rejoining = context;

    if (error) {
        chain_finish(rejoining, error);
        return;
    }

    json_auto_t *body =
        xcheck(json_pack("{s:s, s:O*}", "Container", rejoining->container, "EndpointConfig",
                         json_object_get(json_array_get(rejoining->left, 0), "endpoint")));
    const struct engine_request request = {ENGINE_FOREGROUND, "POST", "/networks/{}/connect",
                                           .names = {network->mode}, .json = body};

    rejoining->chain.step = engine_call(rejoining->docker->engine, &request, on_joined, rejoining);
}

static void join_next(struct rejoining *rejoining)
{
    struct private_networks *networks = rejoining->docker->private_networks;
    const char *name = reply_string(json_array_get(rejoining->left, 0), "name");

    rejoining->chain.step =
        private_networks_covers(networks, name)
            ? private_networks_join(networks, name, rejoining->container, true, on_network_found,
                                    rejoining)
            : network_find(rejoining->docker, name, on_network_found, rejoining);
}

/* The container's mode names the network that it was made with, but `bridge`, which is an id. */
static json_t *list_networks(const struct docker *docker, const json_t *container)
{
    json_t *joined = json_object_get(json_object_get(container, "NetworkSettings"), "Networks");
    const char *first = json_object_get(joined, bridge_name(docker->bridge))
                            ? "bridge"
                            : reply_string(json_object_get(container, "HostConfig"), "NetworkMode");
    json_t *list = xcheck(json_array());
    const char *name;
    json_t *endpoint;

    if (*first && !private_networks_covers(docker->private_networks, first))
        json_array_append_new(list, json_pack("{s:s}", "name", first));
    json_object_foreach(joined, name, endpoint)
        if (private_networks_covers(docker->private_networks, name))
            json_array_append_new(list, json_pack("{s:s, s:{s:O*}}", "name", name, "endpoint",
                                                  "Aliases", json_object_get(endpoint, "Aliases")));
    return list;
}

static void on_inspected(void *context, const struct engine_reply *reply)
{
    struct rejoining *rejoining = context;

    rejoining->left = list_networks(rejoining->docker, reply->json);

    AUTO_ERROR struct error *lack =
        json_array_size(rejoining->left) > 0 ? NULL : reply_lacks("the container's network");

    if (reply->error || lack)
        chain_finish(rejoining, reply->error ? reply->error : lack);
    else
        join_next(rejoining);
}

struct job *network_rejoin(struct docker *docker, const char *container, backend_done_fn *done,
                           void *context)
{
    struct rejoining *rejoining = chain_new(sizeof(*rejoining), rejoining_clear, done, context);

    rejoining->docker = docker;
    rejoining->container = chain_own(rejoining, xstrdup(container));
    rejoining->chain.step = engine_ask(docker->engine, "GET", "/containers/{}/json", container,
                                       on_inspected, rejoining);
    return &rejoining->chain.job;
}
