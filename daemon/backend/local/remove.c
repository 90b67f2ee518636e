#include "daemon/backend/local/remove.h"

#include <unistd.h>

#include "daemon/backend/local/fifos.h"
#include "daemon/backend/local/local.h"
#include "daemon/backend/local/remove_tree.h"

#define STOP_SECONDS 30.0
#define REMOVE_SECONDS 600.0

static void on_done(void *context, const struct error *failure, const json_t *result)
{
    AUTO_ERROR struct error *error =
        failure ? error_new(ERROR_ENGINE_ERROR, "the clean-up failed: %s", failure->message) : NULL;

    (void)result;
    chain_finish(context, error);
}

static struct job *start(struct local *local, struct blocking_job_options options,
                         job_done_fn *done, void *context)
{
    struct chain *chain = chain_new(sizeof(*chain), NULL, done, context);

    chain->step = blocking_job_fork(local->blocking, &options, on_done, chain);
    return &chain->job;
}

static struct error *end_processes(const void *folder, json_t **result)
{
    (void)result;
    return fifos_kill_holder(folder);
}

static struct error *delete_files(const void *folder, json_t **result)
{
    (void)result;
    return remove_tree(folder);
}

static struct error *end_and_delete(const void *folder, json_t **result)
{
    (void)result;
    struct error *error = fifos_kill_holder(folder);

    return error ? error : remove_tree(folder);
}

static struct error *delete_if_empty(const void *folder, json_t **result)
{
    (void)result;
    rmdir(folder);
    return NULL;
}

struct job *local_stop(struct backend *backend, const char *name, backend_done_fn *done,
                       void *context)
{
    struct local *local = local_of(backend);
    AUTO_FREE char *folder = xasprintf("%s/%s", local->sandboxes, name);

    return start(local,
                 (struct blocking_job_options){end_processes, folder, .seconds = STOP_SECONDS},
                 done, context);
}

struct job *local_remove(struct backend *backend, const char *name, backend_done_fn *done,
                         void *context)
{
    struct local *local = local_of(backend);
    AUTO_FREE char *folder = xasprintf("%s/%s", local->sandboxes, name);

    return start(local,
                 (struct blocking_job_options){end_and_delete, folder, .seconds = REMOVE_SECONDS},
                 done, context);
}

struct job *local_purge(struct backend *backend, const char *files, backend_done_fn *done,
                        void *context)
{
    struct local *local = local_of(backend);
    AUTO_FREE char *folder = xasprintf("%s/%s", local->persistent, files);

    return start(local,
                 (struct blocking_job_options){delete_files, folder, .seconds = REMOVE_SECONDS},
                 done, context);
}

struct job *local_shut_down(struct backend *backend, backend_done_fn *done, void *context)
{
    struct local *local = local_of(backend);

    return start(
        local,
        (struct blocking_job_options){delete_if_empty, local->persistent, .seconds = STOP_SECONDS},
        done, context);
}
