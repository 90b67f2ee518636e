#include "daemon/snapshot/fork_settings.h"

#include <string.h>

static json_t *ports_on_any_host_port(const struct settings *settings)
{
    json_t *ports = xcheck(json_array());

    for (size_t i = 0; i < json_array_size(settings->ports); i++) {
        struct port port = settings_port(settings, i);

        json_array_append_new(ports, json_sprintf("%d%s", port.port, port.udp ? "/udp" : ""));
    }
    return ports;
}

static json_t *read_only_mounts(const struct settings *settings)
{
    json_t *mounts = xcheck(json_array());

    for (size_t i = 0; i < json_array_size(settings->mounts); i++)
        if (settings_mount(settings, i).read_only)
            json_array_append(mounts, json_array_get(settings->mounts, i));
    return mounts;
}

static void carry_over(json_t *layer, const struct settings *source, const char *name)
{
    json_object_set(layer, name, (json_t *)settings_value(source, name));
}

struct error *fork_settings(const struct lease *source, const struct profile *profile,
                            bool start_afresh, const struct settings **result)
{
    static const char *const carried[] = {"image",    "pull", "dockerfile_dir",
                                          "platform", "env",  "labels"};
    bool is_own = strcmp(profile->name, source->profile) == 0;
    const struct settings *base = is_own ? source->settings : profile->settings;
    json_auto_t *layer = xcheck(json_pack("{so}", "ports", ports_on_any_host_port(base)));

    for (size_t i = 0; !is_own && i < COUNT_OF(carried); i++)
        carry_over(layer, source->settings, carried[i]);
    if (!base->workdir)
        carry_over(layer, source->settings, "workdir");
    if (start_afresh)
        json_object_set_new(layer, "mounts", read_only_mounts(base));
    /* Its names go too, and a `ready_command` may wait for the others. */
    if (start_afresh && base->group)
        json_object_update_new(
            layer, json_pack("{sn sn s[] sn}", "group", "hostname", "aliases", "ready_command"));
    return settings_apply(base, layer, result);
}
