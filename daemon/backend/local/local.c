#include "daemon/backend/local/local.h"

#include <stdlib.h>

#include "daemon/backend/files_folder.h"
#include "daemon/backend/local/create.h"
#include "daemon/backend/local/list.h"
#include "daemon/backend/local/open.h"
#include "daemon/backend/local/probe.h"
#include "daemon/backend/local/remove.h"
#include "daemon/base/log.h"

static void local_free(struct backend *backend)
{
    struct local *local = local_of(backend);

    job_cancel(local->first_probe);
    blocking_pool_free(local->blocking);
    free(local->sandboxes);
    free(local->persistent);
    free(local->volumes);
    free(local->version);
    free(local);
}

static struct job *local_list_files(struct backend *backend, backend_list_fn *done, void *context)
{
    const struct local *local = local_of(backend);

    return files_folder_list(local->blocking, local->persistent, done, context);
}

static struct job *local_measure_files(struct backend *backend, const json_t *names,
                                       backend_sizes_fn *done, void *context)
{
    const struct local *local = local_of(backend);
    json_auto_t *folders = xcheck(json_object());

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        AUTO_FREE char *folder = xasprintf("%s/%s", local->persistent, name);

        json_object_set_new(folders, name, json_pack("[o]", json_string_nocheck(folder)));
    }
    return files_folder_measure(local->blocking, folders, done, context);
}

static const struct backend_ops local_ops = {
    .status = probe_status,
    .find_image = probe_find_image,
    .create = local_create,
    .open = local_open,
    .stop = local_stop,
    .remove = local_remove,
    .purge = local_purge,
    .list_files = local_list_files,
    .measure_files = local_measure_files,
    .list = local_list,
    .shut_down = local_shut_down,
    .free = local_free,
};

static void on_first_probe(void *context, const struct backend_status *status)
{
    struct local *local = context;

    local->first_probe = NULL;
    if (status->problem)
        log_warning("%s", status->problem->message);
}

static struct error *local_new(const struct backend_options *options, struct backend **backend)
{
    const struct config *config = options->config;
    struct local *local = xmalloc(sizeof(*local));

    *local = (struct local){
        .backend = {&local_ops},
        .base = options->base,
        .sandboxes = xasprintf("%s/local/sandboxes", config->state_dir),
        .persistent = config->persist_dir
                          ? xasprintf("%s/local-%s", config->persist_dir, config->instance)
                          : xasprintf("%s/local/persistent", config->state_dir),
        .volumes = xasprintf("%s/local/volumes", config->state_dir),
        .blocking = blocking_pool_new(options->base),
        .listener = *options->listener,
        .context = options->context,
    };
    local->first_probe = probe_status(&local->backend, on_first_probe, local);
    *backend = &local->backend;
    return NULL;
}

static const char *remedy_for(const char *setting)
{
    (void)setting;
    return "use `backend = docker` where that matters";
}

const struct backend_type local_backend = {"local", local_new, .remedy_for = remedy_for};
