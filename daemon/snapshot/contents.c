#include "daemon/snapshot/contents.h"

#include <limits.h>
#include <string.h>

#include "daemon/backend/scratch.h"
#include "daemon/settings/path.h"
#include "daemon/state/gvisor.h"
#include "protocol/message.h"
#include "protocol/text.h"

#define MAX_EXCLUDED 256

struct contents contents_of(const struct backend *backend, const struct sandbox *sandbox)
{
    const struct container_info *info = container_info(sandbox_container(sandbox));
    const struct settings *settings = sandbox_lease(sandbox)->settings;
    bool commits = backend->ops->commit && !gvisor_hides_root(info) && !settings->read_only;

    return (struct contents){
        .has_archive = !commits || scratch_in_memory(settings) || settings->persistent ||
                       gvisor_hides_tmp(info),
        .root_in_archive = !commits && !settings->read_only,
        .root_in_commit = commits,
    };
}

/* What puts the workdir on a mount that no snapshot holds, or NULL. */
static const char *workdir_mounter(const struct settings *settings, const char *workdir,
                                   const json_t *excluded)
{
    for (size_t i = 0; i < json_array_size(settings->mounts); i++)
        if (path_within(workdir, settings_mount(settings, i).target))
            return "`mounts`";
    for (size_t i = 0; i < json_array_size(settings->tmpfs); i++)
        if (path_within(workdir, settings_tmpfs(settings, i).target))
            return "`tmpfs`";
    for (size_t i = 0; i < json_array_size(excluded); i++)
        if (path_within(workdir, json_string_value(json_array_get(excluded, i))))
            return "a VOLUME of the image";
    return NULL;
}

struct error *contents_check_workdir(const struct sandbox *sandbox, const json_t *excluded)
{
    const char *workdir = container_info(sandbox_container(sandbox))->workdir;
    const char *cause = workdir_mounter(sandbox_lease(sandbox)->settings, workdir, excluded);

    if (!cause)
        return NULL;
    return error_new(ERROR_UNSUPPORTED,
                     "a snapshot would leave out the workdir %s, which %s puts on another mount; "
                     "use a sandbox whose workdir is elsewhere",
                     workdir, cause);
}

static void add_path(json_t *paths, const char *path)
{
    json_auto_t *text = text_to_json(path);
    size_t place = 0;
    int order = 1;

    while (place < json_array_size(paths) &&
           (order = strcmp(json_string_value(text),
                           json_string_value(json_array_get(paths, place)))) > 0)
        place++;
    if (order != 0)
        json_array_insert(paths, place, text);
}

json_t *contents_excluded(const struct sandbox *sandbox, struct bytes result)
{
    const struct settings *settings = sandbox_lease(sandbox)->settings;
    json_t *paths = xcheck(json_array());
    const char *path;

    for (size_t i = 0; i < MAX_EXCLUDED && (path = message_next_string(&result, FIELD_PATH)); i++)
        if (*path == '/' && strlen(path) < PATH_MAX)
            add_path(paths, path);
    for (size_t i = 0; i < json_array_size(settings->mounts); i++)
        add_path(paths, settings_mount(settings, i).target);
    return paths;
}
