#include "daemon/backend/docker/api/engine_features.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "daemon/backend/docker/api/reply.h"

/* Minor versions of the API. The oldest is the first with `Mounts` and `NanoCpus`. */
#define OLDEST_API 25
#define READ_ONLY_PATHS_API 38
#define DEVICE_REQUESTS_API 40
#define INHIBIT_IPV4_API 41
#define OLD_BUILDKIT_API 41
#define PREFERRED_API 44

/* From this release on, Docker loads br_netfilter when it needs it, and says that it is absent. */
#define FILTER_ON_DEMAND_RELEASE 27
/* Until this one, a container's network costs a third of its start. */
#define QUICK_NETWORK_RELEASE 28

/* 41 for "1.41", and -1 for what is not a version 1. */
static long minor_version(const char *text)
{
    char *end;

    if (strncmp(text, "1.", 2) != 0 || !isdigit((unsigned char)text[2]))
        return -1;

    long minor = strtol(text + 2, &end, 10);

    return *end ? -1 : minor;
}

static bool is_podman(const json_t *version)
{
    const json_t *components = json_object_get(version, "Components");

    return strcasestr(reply_string(json_array_get(components, 0), "Name"), "podman");
}

static void note_podman(struct engine_features *features)
{
    features->lacks_isolation = true;
    features->lacks_inode_limit = true;
    features->lacks_runtime_choice = true;
    features->allows_user_namespaces = true;
    features->ends_input_with_attach = true;
    features->cannot_stop_paused = true;
    features->takes_labels_literally = true;
    features->creates_by_libpod = true;
}

struct error *engine_features_read_version(struct engine_features *features, const json_t *version)
{
    long newest = minor_version(reply_string(version, "ApiVersion"));
    long oldest = minor_version(reply_string(version, "MinAPIVersion"));
    long chosen = oldest > PREFERRED_API ? oldest : PREFERRED_API;

    if (newest < 0)
        return reply_lacks("a version of the Docker Engine API");
    if (newest < OLDEST_API)
        return error_new(ERROR_UNSUPPORTED,
                         "the engine speaks API 1.%ld at most, and sandboxd needs 1.%d: upgrade it",
                         newest, OLDEST_API);
    features->version = xstrdup(reply_string(version, "Version"));
    features->api_version = xasprintf("1.%ld", chosen < newest ? chosen : newest);
    features->architecture = xstrdup(reply_string(version, "Arch"));
    features->lacks_groups = is_podman(version) || newest < INHIBIT_IPV4_API;
    features->lacks_device_requests = is_podman(version) || newest < DEVICE_REQUESTS_API;
    if (is_podman(version))
        note_podman(features);
    else
        features->lacks_read_only_paths = newest < READ_ONLY_PATHS_API;
    if (!is_podman(version) && newest >= OLD_BUILDKIT_API)
        features->buildkit =
            newest > OLD_BUILDKIT_API ? ENGINE_BUILDKIT_CURRENT : ENGINE_BUILDKIT_OLD;
    return NULL;
}

static bool has_seccomp(const json_t *options)
{
    for (size_t i = 0; i < json_array_size(options); i++) {
        const char *option = json_string_value(json_array_get(options, i));

        if (option && strstr(option, "name=seccomp"))
            return !strstr(option, "profile=unconfined");
    }
    return false;
}

static bool has_containerd_store(const json_t *status)
{
    for (size_t i = 0; i < json_array_size(status); i++) {
        const char *value = json_string_value(json_array_get(json_array_get(status, i), 1));

        if (value && strstr(value, "io.containerd.snapshotter"))
            return true;
    }
    return false;
}

/* What can be told without trying. A container that the engine cannot start is a costly way. */
static const char *why_no_sockets(const json_t *info)
{
    const json_t *options = json_object_get(info, "SecurityOptions");
    struct utsname host;

    if (uname(&host) < 0 || strcmp(host.release, reply_string(info, "KernelVersion")) != 0)
        return "the engine runs on another kernel";
    for (size_t i = 0; i < json_array_size(options); i++) {
        const char *option = json_string_value(json_array_get(options, i));

        if (option && strstr(option, "name=userns"))
            return "the engine's remapped root cannot enter the state directory";
    }
    return NULL;
}

struct error *engine_features_read_info(struct engine_features *features, const json_t *info)
{
    if (!json_is_object(info))
        return reply_lacks("a description of the engine");
    features->default_runtime = xstrdup(reply_string(info, "DefaultRuntime"));
    features->runtimes = json_incref(json_object_get(info, "Runtimes"));
    features->cpus = json_number_value(json_object_get(info, "NCPU"));
    features->lacks_cpu_limit = json_is_false(json_object_get(info, "CpuCfsQuota")) ||
                                json_is_false(json_object_get(info, "CpuCfsPeriod"));
    features->lacks_memory_limit = json_is_false(json_object_get(info, "MemoryLimit"));
    features->lacks_swap_limit = json_is_false(json_object_get(info, "SwapLimit"));
    features->lacks_pids_limit = json_is_false(json_object_get(info, "PidsLimit"));
    features->lacks_freezer = strcmp(reply_string(info, "CgroupDriver"), "none") == 0;
    features->drops_untagged_images = has_containerd_store(json_object_get(info, "DriverStatus"));
    features->cannot_share_sockets = why_no_sockets(info);
    features->lacks_seccomp = !has_seccomp(json_object_get(info, "SecurityOptions"));

    long release = strtol(reply_string(info, "ServerVersion"), NULL, 10);

    features->has_slow_network_hook =
        !features->creates_by_libpod && release < QUICK_NETWORK_RELEASE;
    if (json_is_false(json_object_get(info, "BridgeNfIptables")) &&
        release < FILTER_ON_DEMAND_RELEASE)
        features->lacks_isolation = true;
    return NULL;
}

/* A shim, such as io.containerd.runsc.v1, has no path. */
bool engine_features_runs_gvisor(const struct engine_features *features, const char *runtime)
{
    const char *name = runtime ? runtime : features->default_runtime;
    const char *path = reply_string(json_object_get(features->runtimes, name), "path");

    return strstr(name, "runsc") || strstr(name, "gvisor") || strstr(path, "runsc");
}

void engine_features_clear(struct engine_features *features)
{
    free(features->version);
    free(features->api_version);
    free(features->architecture);
    free(features->default_runtime);
    json_decref(features->runtimes);
    free(features->peer_host);
    *features = (struct engine_features){0};
}
