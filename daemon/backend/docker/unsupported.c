#include "daemon/backend/docker/unsupported.h"

#include <linux/capability.h>
#include <string.h>

#define STANDARD_CAPABILITIES                                                                \
    ((uint64_t)(1 << CAP_CHOWN | 1 << CAP_DAC_OVERRIDE | 1 << CAP_FOWNER | 1 << CAP_SETUID | \
                1 << CAP_SETGID | 1 << CAP_KILL))

struct error *unsupported_check(const struct settings *settings)
{
    const struct {
        const char *name;
        bool asked;
        const char *what;
    } rows[] = {
        {"read_only", settings->read_only, "make the root file system read-only"},
        {"scratch", strcmp(settings->scratch, "disk") != 0, "keep scratch files in memory"},
        {"tmpfs", json_array_size(settings->tmpfs) > 0, "mount a tmpfs"},
        {"cap_add", (settings->capabilities & ~STANDARD_CAPABILITIES) != 0, "add a capability"},
        {"cap_drop", (~settings->capabilities & STANDARD_CAPABILITIES) != 0, "drop a capability"},
        {"security_opt", json_array_size(settings->security_opt) > 0, "pass security options"},
        {"runtime", settings->runtime != NULL, "choose a runtime"},
        {"network", strcmp(settings->network, "none") != 0, "give a sandbox a network"},
        {"allow_hosts", json_array_size(settings->allow_hosts) > 0, "let a sandbox reach hosts"},
        {"ports", json_array_size(settings->ports) > 0, "publish ports"},
        {"mounts", json_array_size(settings->mounts) > 0, "mount folders or volumes"},
        {"persistent", settings->persistent, "keep a sandbox's files after it"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].asked)
            return error_param(ERROR_UNSUPPORTED, rows[i].name,
                               "this version of sandboxd cannot %s: leave `%s` as the standard "
                               "profile has it",
                               rows[i].what, rows[i].name);
    }
    return NULL;
}
