#include "daemon/backend/docker/network/network.h"

#include <string.h>

#include "daemon/backend/docker/network/bridge.h"

struct lookup {
    struct chain chain;
    char *name;
    network_fn *done;
};

/* The engine also answers with a network whose id merely starts with the name. */
static struct error *check_reply(const char *name, const struct engine_reply *reply)
{
    if (reply->error && reply->status != REPLY_NOT_FOUND)
        return error_copy(reply->error);
    if (strcmp(reply_string(reply->json, "Name"), name) == 0 ||
        strcmp(reply_string(reply->json, "Id"), name) == 0)
        return NULL;
    return error_param(ERROR_INVALID_PARAMS, "network",
                       "`network` names %s, which the engine does not have: make it with `docker "
                       "network create %s`, or give `none` or `bridge`",
                       name, name);
}

/* The engine starts a container on these, and publishes nothing. */
static bool ignores_ports(const json_t *network)
{
    const char *driver = reply_string(network, "Driver");

    return json_is_true(json_object_get(network, "Internal")) || strcmp(driver, "host") == 0 ||
           strcmp(driver, "macvlan") == 0 || strcmp(driver, "ipvlan") == 0;
}

static void on_reply(void *context, const struct engine_reply *reply)
{
    struct lookup *lookup = context;
    /* Podman takes this name, but lists no such network. */
    bool is_hosts = strcmp(lookup->name, "host") == 0 && reply->status == REPLY_NOT_FOUND;
    AUTO_ERROR struct error *error = is_hosts ? NULL : check_reply(lookup->name, reply);
    const struct network network = {
        /* By its name, since the engine knows `host` in no other way. */
        .mode = is_hosts ? "host" : reply_string(reply->json, "Name"),
        .ignores_ports = is_hosts || ignores_ports(reply->json),
    };

    lookup->done(lookup->chain.context, error, &network);
    chain_free(lookup);
}

struct job *network_find(struct docker *docker, const char *name, network_fn *done, void *context)
{
    if (strcmp(name, "bridge") == 0)
        return bridge_wait(docker->bridge, done, context);

    struct lookup *lookup = chain_new(sizeof(*lookup), NULL, NULL, context);
    const struct engine_request request = {ENGINE_LOOKUP, "GET", "/networks/{}", .names = {name}};

    lookup->name = chain_own(lookup, xstrdup(name));
    lookup->done = done;
    lookup->chain.step = engine_call(docker->engine, &request, on_reply, lookup);
    return &lookup->chain.job;
}
