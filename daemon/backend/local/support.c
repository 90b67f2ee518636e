#include "daemon/backend/local/support.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/backend/local/host.h"
#include "daemon/backend/local/person.h"

#define NO_CGROUP "the local back end gives a sandbox no cgroup"

struct row {
    const char *name;
    bool asked;
    const char *words;
};

static bool relabels(const struct settings *settings)
{
    for (size_t i = 0; i < json_array_size(settings->mounts); i++)
        if (settings_mount(settings, i).relabel)
            return true;
    return false;
}

static struct error *check_sources(const struct settings *settings)
{
    for (size_t i = 0; i < json_array_size(settings->mounts); i++) {
        const char *source = settings_mount(settings, i).source;

        if (source[0] == '/' && access(source, F_OK) < 0)
            return error_param(ERROR_INVALID_PARAMS, "mounts",
                               "`mounts` cannot use %s (%s): give a path that exists on the host",
                               source, strerror(errno));
    }
    return NULL;
}

struct error *support_check(const struct settings *settings)
{
    const struct row rows[] = {
        {"dockerfile_dir", settings->dockerfile_dir != NULL, "build an image"},
        {"image", settings->image && strcmp(settings->image, SETTINGS_DEFAULT_IMAGE) != 0,
         "run an image"},
        {"run_entrypoint", settings->run_entrypoint, "run an image's command"},
        {"security_opt", json_array_size(settings->security_opt) > 0, "take security options"},
        {"runtime", settings->runtime != NULL, "choose a runtime"},
        {"ports", json_array_size(settings->ports) > 0, "publish ports"},
        {"network", strcmp(settings->network, "none") != 0, "give a sandbox a network"},
        {"mounts", relabels(settings), "relabel a mount"},
    };
    struct person person;

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].asked)
            return error_param(ERROR_UNSUPPORTED, rows[i].name,
                               "the local back end cannot %s: change `%s`, or use a daemon with "
                               "`backend = docker`",
                               rows[i].words, rows[i].name);

    struct error *error = person_parse(settings->user, &person);

    return error ? error : check_sources(settings);
}

static bool is_closed_to_sandbox(struct mount mount)
{
    mode_t needed = mount.read_only ? S_IROTH : S_IROTH | S_IWOTH;
    struct stat status;

    if (geteuid() != 0 || mount.source[0] != '/' || stat(mount.source, &status) < 0)
        return false;
    needed <<= status.st_uid == HOST_SANDBOX_ID ? 6 : status.st_gid == HOST_SANDBOX_ID ? 3 : 0;
    return (status.st_mode & needed) != needed;
}

void support_describe(const struct settings *settings, json_t *unenforced, json_t *warnings)
{
    const struct row rows[] = {
        {"cpus", settings->cpus > 0, NO_CGROUP},
        {"memory", settings->memory > 0, NO_CGROUP},
        {"pids", settings->pids > 0, NO_CGROUP},
        {"disk", settings->disk > 0, "the local back end has no disk quota"},
        {"cap_add", settings->capabilities != 0, "the local back end grants no capability"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (!rows[i].asked)
            continue;
        json_array_append_new(unenforced, json_string(rows[i].name));
        json_array_append_new(
            warnings, json_sprintf("`%s` is not enforced: %s", rows[i].name, rows[i].words));
    }
    for (size_t i = 0; i < json_array_size(settings->mounts); i++) {
        struct mount mount = settings_mount(settings, i);

        if (is_closed_to_sandbox(mount))
            json_array_append_new(
                warnings,
                json_sprintf("the mode of %s does not let the sandbox %s it: open it to "
                             "the uid %d, or run the daemon as its owner",
                             mount.source, mount.read_only ? "read" : "write", HOST_SANDBOX_ID));
    }
}
