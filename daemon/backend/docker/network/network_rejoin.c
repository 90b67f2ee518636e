#include "daemon/backend/docker/network/network_rejoin.h"

#include <string.h>

#include "daemon/backend/docker/network/bridge.h"

struct rejoining {
    struct chain chain;
    struct docker *docker;
    char *container;
};

static void on_joined(void *context, const struct engine_reply *reply)
{
    chain_finish(context, reply->error);
}

static void on_network_found(void *context, const struct error *error,
                             const struct network *network)
{
    struct rejoining *rejoining = context;

    if (error) {
        chain_finish(rejoining, error);
        return;
    }

    json_auto_t *body = xcheck(json_pack("{s:s}", "Container", rejoining->container));
    const struct engine_request request = {ENGINE_FOREGROUND, "POST", "/networks/{}/connect",
                                           .names = {network->mode}, .json = body};

    rejoining->chain.step = engine_call(rejoining->docker->engine, &request, on_joined, rejoining);
}

/* The `network` that the container was made with. Its mode names any but `bridge`, which is an id.
 */
static const char *setting_of(const struct docker *docker, const json_t *container)
{
    const json_t *joined =
        json_object_get(json_object_get(container, "NetworkSettings"), "Networks");

    if (json_object_get(joined, bridge_name(docker->bridge)))
        return "bridge";
    return reply_string(json_object_get(container, "HostConfig"), "NetworkMode");
}

static void on_inspected(void *context, const struct engine_reply *reply)
{
    struct rejoining *rejoining = context;
    const char *setting = setting_of(rejoining->docker, reply->json);
    AUTO_ERROR struct error *lack = *setting ? NULL : reply_lacks("the container's network");

    if (reply->error || lack)
        chain_finish(rejoining, reply->error ? reply->error : lack);
    else
        rejoining->chain.step =
            network_find(rejoining->docker, setting, on_network_found, rejoining);
}

struct job *network_rejoin(struct docker *docker, const char *container, backend_done_fn *done,
                           void *context)
{
    struct rejoining *rejoining = chain_new(sizeof(*rejoining), NULL, done, context);

    rejoining->docker = docker;
    rejoining->container = chain_own(rejoining, xstrdup(container));
    rejoining->chain.step = engine_ask(docker->engine, "GET", "/containers/{}/json", container,
                                       on_inspected, rejoining);
    return &rejoining->chain.job;
}
