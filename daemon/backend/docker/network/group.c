#include "daemon/backend/docker/network/group.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "daemon/backend/docker/api/remove.h"
#include "daemon/backend/docker/network/private_networks.h"
#include "daemon/backend/docker/spec/container_body.h"

struct connection {
    struct chain chain;
    struct docker *docker;
    json_t *body;
};

struct error *group_check(const struct container_spec *spec, const struct engine_features *features)
{
    if (!spec->settings->group)
        return NULL;
    if (!spec->group)
        return error_param(ERROR_INVALID_PARAMS, "group",
                           "`group` needs a caller whose group it is: use `create`");
    if (features->lacks_groups)
        return error_param(ERROR_UNSUPPORTED, "group",
                           "this engine cannot keep a group's network from the host: use Docker "
                           "20.10 or later");
    if (engine_features_runs_gvisor(features, spec->settings->runtime))
        return error_param(ERROR_UNSUPPORTED, "group",
                           "gVisor cannot reach the engine's name server, so a group would have no "
                           "names: use another `runtime`");
    return NULL;
}

static bool is_off(const char *path)
{
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    char value;

    return file >= 0 && read(file, &value, 1) == 1 && value == '0';
}

/* A bridge with no address still hands packets to the host, unless that filters by their source. */
const char *group_find_leak(const struct engine_features *features)
{
    if (features->cannot_share_sockets || !is_off("/proc/sys/net/ipv4/conf/all/rp_filter") ||
        !is_off("/proc/sys/net/ipv4/conf/default/rp_filter"))
        return NULL;
    return "the host cannot answer a group, but hears its UDP while "
           "net.ipv4.conf.default.rp_filter is 0";
}

static struct job *join(struct docker *docker, enum owned_kind kind,
                        const struct container_spec *spec, network_fn *done, void *context)
{
    /* The name is a label in the answer to a reverse look-up, and must fit its 63 bytes. */
    AUTO_FREE char *digits =
        xasprintf("%.32s", spec->group ? spec->group : strrchr(spec->name, '-') + 1);
    AUTO_FREE char *name = ownership_name(&docker->ownership, kind, digits);

    return private_networks_join(docker->private_networks, name, spec->name, false, done, context);
}

struct job *group_find_first(struct docker *docker, const struct container_spec *spec,
                             network_fn *done, void *context)
{
    const struct settings *settings = spec->settings;

    if (strcmp(settings->network, "none") == 0)
        return join(docker, OWNED_GROUP, spec, done, context);
    if (strcmp(settings->network, "bridge") == 0 && settings->hostname)
        return join(docker, OWNED_UPLINK, spec, done, context);
    return network_find(docker, settings->network, done, context);
}

static void connection_clear(void *chain)
{
    struct connection *connection = chain;

    json_decref(connection->body);
}

static void on_connected(void *context, const struct engine_reply *reply)
{
    chain_finish(context, reply->error);
}

static void on_joined(void *context, const struct error *error, const struct network *network)
{
    struct connection *connection = context;
    const struct engine_request request = {ENGINE_FOREGROUND, "POST", "/networks/{}/connect",
                                           .names = {network->mode}, .json = connection->body};

    if (error)
        chain_finish(connection, error);
    else
        connection->chain.step =
            engine_call(connection->docker->engine, &request, on_connected, connection);
}

struct job *group_connect(struct docker *docker, const struct container_spec *spec,
                          backend_done_fn *done, void *context)
{
    if (!spec->group || strcmp(spec->settings->network, "none") == 0)
        return NULL;

    struct connection *connection = chain_new(sizeof(*connection), connection_clear, done, context);

    connection->docker = docker;
    connection->body = xcheck(json_pack("{s:s, s:o}", "Container", spec->name, "EndpointConfig",
                                        container_body_for_endpoint(spec->settings)));
    connection->chain.step = join(docker, OWNED_GROUP, spec, on_joined, connection);
    return &connection->chain.job;
}

struct removal {
    struct chain chain;
    struct docker *docker;
    char *name;
};

static void leave_networks(void *context, const struct error *error)
{
    struct removal *removal = context;

    removal->chain.step = error ? NULL
                                : private_networks_leave(removal->docker->private_networks,
                                                         removal->name, chain_finish, removal);
    if (!removal->chain.step)
        chain_finish(removal, error);
}

struct job *group_remove_sandbox(struct backend *backend, const char *name, backend_done_fn *done,
                                 void *context)
{
    struct removal *removal = chain_new(sizeof(*removal), NULL, done, context);

    removal->docker = docker_of(backend);
    removal->name = chain_own(removal, xstrdup(name));
    removal->chain.step = remove_sandbox(backend, name, leave_networks, removal);
    return &removal->chain.job;
}
