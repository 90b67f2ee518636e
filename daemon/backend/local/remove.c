#include "daemon/backend/local/remove.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/backend/local/child.h"
#include "daemon/backend/local/local.h"
#include "daemon/backend/local/streams.h"
#include "daemon/backend/local/tree.h"

#define STOP_SECONDS 30.0
#define REMOVE_SECONDS 600.0

struct removal {
    struct job job;
    struct job *child;
    backend_done_fn *done;
    void *context;
};

static void removal_free(struct job *job)
{
    struct removal *removal = (struct removal *)job;

    job_cancel(removal->child);
    free(removal);
}

static void on_child_done(void *context, bool succeeded, const char *report)
{
    struct removal *removal = context;
    AUTO_ERROR struct error *error =
        succeeded ? NULL : error_new(ERROR_ENGINE_ERROR, "the clean-up failed: %s", report);

    removal->child = NULL;
    removal->done(removal->context, error);
    removal_free(&removal->job);
}

static struct job *start(struct local *local, struct child_options options, backend_done_fn *done,
                         void *context)
{
    struct removal *removal = xmalloc(sizeof(*removal));

    *removal = (struct removal){{removal_free},
                                child_start(local->children, &options, on_child_done, removal),
                                done,
                                context};
    return &removal->job;
}

static struct error *end_processes(const void *folder)
{
    return streams_kill_holder(folder);
}

static struct error *delete_files(const void *folder)
{
    return tree_remove(folder);
}

static struct error *end_and_delete(const void *folder)
{
    struct error *error = streams_kill_holder(folder);

    return error ? error : tree_remove(folder);
}

static struct error *delete_if_empty(const void *folder)
{
    rmdir(folder);
    return NULL;
}

struct job *local_stop(struct backend *backend, const char *name, backend_done_fn *done,
                       void *context)
{
    struct local *local = local_of(backend);
    AUTO_FREE char *folder = xasprintf("%s/%s", local->sandboxes, name);

    return start(local, (struct child_options){end_processes, folder, .seconds = STOP_SECONDS},
                 done, context);
}

struct job *local_remove(struct backend *backend, const char *name, backend_done_fn *done,
                         void *context)
{
    struct local *local = local_of(backend);
    AUTO_FREE char *folder = xasprintf("%s/%s", local->sandboxes, name);

    return start(local, (struct child_options){end_and_delete, folder, .seconds = REMOVE_SECONDS},
                 done, context);
}

struct job *local_purge(struct backend *backend, const char *files, backend_done_fn *done,
                        void *context)
{
    struct local *local = local_of(backend);
    AUTO_FREE char *folder = xasprintf("%s/%s", local->persistent, files);

    return start(local, (struct child_options){delete_files, folder, .seconds = REMOVE_SECONDS},
                 done, context);
}

struct job *local_tidy(struct backend *backend, backend_done_fn *done, void *context)
{
    struct local *local = local_of(backend);

    return start(
        local, (struct child_options){delete_if_empty, local->persistent, .seconds = STOP_SECONDS},
        done, context);
}
