#include "daemon/settings/consistency.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/settings/command.h"
#include "daemon/settings/kinds.h"

static const char *blame(const json_t *layer, const char *likelier, const char *other)
{
    return json_object_get(layer, likelier) || !json_object_get(layer, other) ? likelier : other;
}

static uint64_t tmpfs_total(const struct settings *settings)
{
    uint64_t total = 0;

    for (size_t i = 0; i < json_array_size(settings->tmpfs); i++)
        total += settings_tmpfs(settings, i).size;
    return total;
}

/* A full tmpfs counts as memory, and past the limit nothing could start to empty it. */
static uint64_t tmpfs_budget(const struct settings *settings)
{
    return settings->memory / 4 * 3;
}

uint64_t consistency_fit_shm(const struct settings *settings, const struct settings *base,
                             uint64_t wanted)
{
    if (!settings->memory)
        return wanted;

    bool lowered = !base->memory || settings->memory < base->memory;
    uint64_t share = MAX(settings->memory / 4, lowered ? 0 : base->shm_size);
    uint64_t room = tmpfs_budget(settings) - MIN(tmpfs_total(settings), tmpfs_budget(settings));
    uint64_t most = MIN(share, room);

    if (wanted <= most)
        return wanted;
    return MAX(most - most % SETTING_MIN_SHM_SIZE, SETTING_MIN_SHM_SIZE);
}

static struct error *check_tmpfs_budget(const struct settings *settings, const json_t *layer)
{
    uint64_t total = tmpfs_total(settings) + settings->shm_size;

    if (!settings->memory || total <= tmpfs_budget(settings))
        return NULL;

    bool shm_alone = settings->shm_size > tmpfs_budget(settings);
    const char *name =
        shm_alone ? "shm_size" : blame(layer, "tmpfs", blame(layer, "shm_size", "memory"));
    return value_error(name,
                       "leaves too little for programs: `tmpfs` and `shm_size` come to %" PRIu64
                       " bytes, over three quarters of `memory` (%" PRIu64
                       "), so lower them or raise `memory`",
                       total, tmpfs_budget(settings));
}

static const char *target_at(const struct settings *settings, size_t index)
{
    size_t mounts = json_array_size(settings->mounts);

    return index < mounts ? settings_mount(settings, index).target
                          : settings_tmpfs(settings, index - mounts).target;
}

static struct error *check_targets(const struct settings *settings, const json_t *layer)
{
    size_t mounts = json_array_size(settings->mounts);
    size_t count = mounts + json_array_size(settings->tmpfs);
    json_auto_t *seen = count > 1 ? xcheck(json_object()) : NULL;

    for (size_t i = 0; seen && i < count; i++) {
        const char *target = target_at(settings, i);

        if (json_object_get(seen, target))
            return value_error(i < mounts ? "mounts" : blame(layer, "tmpfs", "mounts"),
                               "mounts a second thing at `%s`: give each its own target", target);
        json_object_set_new(seen, target, json_true());
    }
    return NULL;
}

static struct error *check_ports(const struct settings *settings)
{
    for (size_t i = 0; i < json_array_size(settings->ports); i++) {
        struct port port = settings_port(settings, i);

        for (size_t j = 0; j < i; j++) {
            struct port other = settings_port(settings, j);
            bool same_host_port = port.host_port && port.host_port == other.host_port;

            if (port.udp == other.udp && (same_host_port || port.port == other.port))
                return value_error("ports", "uses the port %d twice: keep one of them",
                                   same_host_port ? port.host_port : port.port);
        }
    }
    return NULL;
}

static struct error *check_network(const struct settings *settings, const json_t *layer)
{
    bool connected = strcmp(settings->network, "none") != 0;

    if (!connected && json_array_size(settings->ports) > 0)
        return value_error(blame(layer, "ports", "network"),
                           "asks for published ports with no network: set `network` to `bridge`, "
                           "or leave `ports` empty and call `open_port`");
    if (connected && json_array_size(settings->allow_hosts) > 0)
        return value_error(blame(layer, "allow_hosts", "network"),
                           "asks for a list of hosts beside a network, which reaches every host: "
                           "set `network` to `none`, or leave `allow_hosts` empty");
    if (strcmp(settings->network, "host") == 0 && json_array_size(settings->routes) > 0)
        return value_error(
            blame(layer, "routes", "network"),
            "asks for routes on the host's network, where every user could use them: "
            "choose another `network`, or leave `routes` empty");
    return NULL;
}

static struct error *check_group(const struct settings *settings, const json_t *layer)
{
    if (!settings->group && json_array_size(settings->aliases) > 0)
        return value_error("aliases", "are names in a group: set `group`, or leave them out");
    if (settings->group && strcmp(settings->network, "host") == 0)
        return value_error(blame(layer, "group", "network"),
                           "asks for a group on the host's network, which can join no other: set "
                           "`network` to `bridge` or `none`");
    return NULL;
}

static struct error *check_places(const struct settings *settings, const json_t *layer)
{
    const char *needs_mount = settings->read_only                    ? "read_only"
                              : settings->persistent                 ? "persistent"
                              : !strcmp(settings->scratch, "memory") ? "scratch"
                                                                     : NULL;

    if (needs_mount && settings->workdir && !strcmp(settings->workdir, "/"))
        return value_error(blame(layer, "workdir", needs_mount),
                           "asks for a mount over `/`, since `%s` puts the workdir on one: choose "
                           "a `workdir` below `/`",
                           needs_mount);
    return check_targets(settings, layer);
}

struct error *consistency_check(const struct settings *settings, const json_t *layer)
{
    if (!settings->image && !settings->dockerfile_dir)
        return value_error(blame(layer, "image", "dockerfile_dir"),
                           "leaves nothing to start from: give `image` or `dockerfile_dir`");

    struct error *error = check_network(settings, layer);
    if (!error)
        error = check_group(settings, layer);
    if (!error)
        error = command_check_settings(settings);
    if (!error)
        error = check_ports(settings);
    if (!error)
        error = check_places(settings, layer);
    return error ? error : check_tmpfs_budget(settings, layer);
}
