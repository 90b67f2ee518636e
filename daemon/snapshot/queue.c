#include "daemon/snapshot/queue.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/state_table.h"
#include "daemon/base/timer.h"
#include "daemon/settings/path.h"
#include "daemon/state/gvisor.h"

/* Commits are slow, and must leave the engine room to make and remove containers. */
#define MAX_COMMITS 4

enum request_state {
    REQUEST_WAITING, /* for its sandbox to be ready */
    REQUEST_QUEUED,
    REQUEST_COMMITTING,
    REQUEST_KEEPING,   /* its record is on the way to the disk */
    REQUEST_ABANDONED, /* nobody waits, but the commit goes on */
    REQUEST_DONE,
};

static const struct state_row states[] = {
    [REQUEST_WAITING] = {"waiting", TO(REQUEST_QUEUED) | TO(REQUEST_DONE)},
    [REQUEST_QUEUED] = {"queued", TO(REQUEST_COMMITTING) | TO(REQUEST_DONE)},
    [REQUEST_COMMITTING] = {"committing",
                            TO(REQUEST_KEEPING) | TO(REQUEST_ABANDONED) | TO(REQUEST_DONE)},
    [REQUEST_KEEPING] = {"keeping", TO(REQUEST_DONE)},
    [REQUEST_ABANDONED] = {"abandoned", TO(REQUEST_DONE)},
    [REQUEST_DONE] = {"done"},
};

struct snapshot_request {
    enum request_state state;
    struct snapshot_queue *queue;
    char *name; /* NULL if only the root's image is wanted */
    struct hold *hold;
    struct sandbox *sandbox; /* while the hold lets it be used */
    char *key;
    struct job *commit;
    struct job *keeping;
    snapshot_done_fn *done;
    void *context;
    TAILQ_ENTRY(snapshot_request) entry;
};

struct snapshot_queue {
    struct backend *backend;
    struct snapshot_catalog *catalog;
    TAILQ_HEAD(, snapshot_request) requests;
    struct timer *advance;
};

/* The workdir. */

static const char *workdir_of(const struct sandbox *sandbox)
{
    return container_info(sandbox_container(sandbox))->workdir;
}

/* The setting that puts the workdir on a mount of its own, or NULL. */
static const char *workdir_mounter(const struct settings *settings, const char *workdir)
{
    for (size_t i = 0; i < json_array_size(settings->mounts); i++)
        if (path_within(workdir, settings_mount(settings, i).target))
            return "`mounts`";
    for (size_t i = 0; i < json_array_size(settings->tmpfs); i++)
        if (path_within(workdir, settings_tmpfs(settings, i).target))
            return "`tmpfs`";
    if (settings->persistent)
        return "`persistent`";
    if (strcmp(settings->scratch, "memory") == 0)
        return "`scratch`";
    return settings->read_only ? "`read_only`" : NULL;
}

/* `excluded` is NULL until the back end has said, which alone knows of the image's volumes. */
static struct error *check_workdir(const struct sandbox *sandbox, const json_t *excluded)
{
    const char *workdir = workdir_of(sandbox);
    const char *cause = workdir_mounter(sandbox_lease(sandbox)->settings, workdir);

    for (size_t i = 0; !cause && i < json_array_size(excluded); i++)
        if (path_within(workdir, json_string_value(json_array_get(excluded, i))))
            cause = "a VOLUME of the image";
    if (!cause)
        return NULL;
    return error_new(ERROR_UNSUPPORTED,
                     "a snapshot would leave out the workdir %s, which %s puts on another mount; "
                     "use a sandbox whose workdir is on its root file system",
                     workdir, cause);
}

/* A request's life. */

static void set_state(struct snapshot_request *request, enum request_state state)
{
    state_table_check(states, "snapshot", request->key, request->state, state);
    request->state = state;
    timer_wake(request->queue->advance);
}

static void set_frozen(const struct snapshot_request *request, bool frozen)
{
    struct channel *channel =
        request->sandbox ? container_channel(sandbox_container(request->sandbox)) : NULL;

    if (channel)
        channel_set_frozen(channel, frozen);
}

static void request_free(struct snapshot_request *request)
{
    TAILQ_REMOVE(&request->queue->requests, request, entry);
    timer_wake(request->queue->advance);
    job_cancel(request->commit);
    hold_drop(request->hold);
    free(request->name);
    free(request->key);
    free(request);
}

static void report(struct snapshot_request *request, const struct error *error,
                   const struct snapshot *snapshot)
{
    bool is_awaited = request->state != REQUEST_ABANDONED && request->state != REQUEST_DONE;

    snapshot_queue_cancel(request);
    if (is_awaited)
        request->done(request->context, error, snapshot);
}

static struct error *settings_to_keep(const struct settings *in_force, const char *image,
                                      const struct settings **result)
{
    json_auto_t *values = settings_to_json(in_force);
    AUTO_SETTINGS const struct settings *without_env = NULL;

    json_object_del(values, "env");

    struct error *error = settings_from_json(values, &without_env);
    return error ? error : snapshot_settings(without_env, image, result);
}

static void on_kept(void *context, const struct error *error)
{
    struct snapshot_request *request = context;
    const struct caller *owner = sandbox_lease(request->sandbox)->owner;

    request->keeping = NULL;
    report(request, error,
           error ? NULL : snapshot_catalog_find(request->queue->catalog, owner, request->name));
}

static struct error *keep(struct snapshot_request *request, const struct commit_facts *facts)
{
    const struct lease *lease = sandbox_lease(request->sandbox);
    __attribute__((cleanup(snapshot_clear))) struct snapshot snapshot = {
        .key = xstrdup(request->key),
        .owner = caller_ref(lease->owner),
        .name = xstrdup(request->name),
        .profile = xstrdup(lease->profile),
        .workdir = xstrdup(workdir_of(request->sandbox)),
        .size = facts->size,
        .excluded = xcheck(json_deep_copy(facts->excluded)),
        .created_at = timer_wall_clock(),
    };
    struct error *error;

    gvisor_add_excluded(container_info(sandbox_container(request->sandbox)), snapshot.excluded);
    if ((error = check_workdir(request->sandbox, facts->excluded)) ||
        (error = settings_to_keep(lease->settings, facts->image, &snapshot.settings)))
        return error;
    return snapshot_catalog_keep(request->queue->catalog, &snapshot, on_kept, request,
                                 &request->keeping);
}

static void on_root_committed(void *context, const struct error *failure,
                              const struct commit_facts *facts)
{
    struct snapshot_request *request = context;
    AUTO_SETTINGS const struct settings *standard = settings_new_standard();
    AUTO_SETTINGS const struct settings *settings = NULL;
    AUTO_ERROR struct error *error =
        failure ? error_copy(failure) : snapshot_settings(standard, facts->image, &settings);

    request->commit = NULL;
    set_frozen(request, false);
    snapshot_catalog_abandon(request->queue->catalog, request->key,
                             error && error->kind == ERROR_ENGINE_UNAVAILABLE);
    report(request, error, error ? NULL : &(struct snapshot){.settings = settings});
}

static void on_committed(void *context, const struct error *error, const struct commit_facts *facts)
{
    struct snapshot_request *request = context;
    struct snapshot_catalog *catalog = request->queue->catalog;
    bool is_awaited = request->state == REQUEST_COMMITTING;
    AUTO_ERROR struct error *refusal = !error && is_awaited ? keep(request, facts) : NULL;

    request->commit = NULL;
    set_frozen(request, false);
    if (error || refusal || !is_awaited) {
        snapshot_catalog_abandon(catalog, request->key,
                                 error && error->kind == ERROR_ENGINE_UNAVAILABLE);
        report(request, error ? error : refusal, NULL);
    } else {
        set_state(request, REQUEST_KEEPING);
    }
}

static struct error *begin(struct snapshot_request *request)
{
    struct snapshot_queue *queue = request->queue;
    const struct caller *owner = sandbox_lease(request->sandbox)->owner;
    struct error *error;

    if ((error = gvisor_check_snapshot(container_info(sandbox_container(request->sandbox)))) ||
        (request->name && (error = check_workdir(request->sandbox, NULL))) ||
        (request->name &&
         (error = snapshot_catalog_check_room(queue->catalog, owner, request->name))) ||
        (error = snapshot_catalog_announce(queue->catalog, request->key)))
        return error;

    struct commit_spec spec = {
        .container = container_info(sandbox_container(request->sandbox))->name,
        .key = request->key,
    };
    set_state(request, REQUEST_COMMITTING);
    set_frozen(request, true);
    request->commit = queue->backend->ops->commit(
        queue->backend, &spec, request->name ? on_committed : on_root_committed, request);
    return NULL;
}

static void on_ready(void *context, struct sandbox *sandbox)
{
    struct snapshot_request *request = context;

    request->sandbox = sandbox;
    if (request->state == REQUEST_WAITING)
        set_state(request, REQUEST_QUEUED);
}

/* An image whose container went away during the commit may hold only some of its files. */
static void on_failed(void *context, const struct error *error)
{
    struct snapshot_request *request = context;

    request->sandbox = NULL;
    hold_drop(TAKE(request->hold));
    report(request, error, NULL);
}

static void on_ending(void *context)
{
    struct snapshot_request *request = context;
    AUTO_ERROR struct error *error =
        error_new(ERROR_CANCELLED, "the task %s", sandbox_ending(request->sandbox));

    on_failed(request, error);
}

/* The queue. */

static bool may_begin(const struct snapshot_request *request)
{
    const struct snapshot_request *other;
    size_t commits = 0;

    if (request->state != REQUEST_QUEUED)
        return false;
    TAILQ_FOREACH(other, &request->queue->requests, entry)
        if (other->commit && (other->sandbox == request->sandbox || ++commits == MAX_COMMITS))
            return false;
    return true;
}

static void advance(void *context)
{
    struct snapshot_queue *queue = context;
    struct snapshot_request *next;

    for (struct snapshot_request *request = TAILQ_FIRST(&queue->requests); request;
         request = next) {
        AUTO_ERROR struct error *error = may_begin(request) ? begin(request) : NULL;

        if (error)
            report(request, error, NULL);
        next = TAILQ_NEXT(request, entry);
        if (request->state == REQUEST_DONE)
            request_free(request);
    }
}

struct snapshot_request *snapshot_queue_add(struct snapshot_queue *queue, struct sandbox *sandbox,
                                            const char *name, snapshot_done_fn *done, void *context)
{
    static const struct hold_handler handler = {
        .ready = on_ready,
        .failed = on_failed,
        .ending = on_ending,
    };
    struct snapshot_request *request = xmalloc(sizeof(*request));

    *request = (struct snapshot_request){
        .queue = queue,
        .name = xstrdup(name),
        .key = snapshot_new_key(),
        .hold = sandbox_hold(sandbox, HOLD_USE, &handler, request),
        .done = done,
        .context = context,
    };
    TAILQ_INSERT_TAIL(&queue->requests, request, entry);
    return request;
}

struct snapshot_request *snapshot_queue_add_root(struct snapshot_queue *queue,
                                                 struct sandbox *sandbox, snapshot_done_fn *done,
                                                 void *context)
{
    return snapshot_queue_add(queue, sandbox, NULL, done, context);
}

void snapshot_queue_cancel(struct snapshot_request *request)
{
    if (!request)
        return;
    job_cancel(TAKE(request->keeping));
    set_state(request, request->commit ? REQUEST_ABANDONED : REQUEST_DONE);
}

struct snapshot_queue *snapshot_queue_new(struct event_base *base, struct backend *backend,
                                          struct snapshot_catalog *catalog)
{
    struct snapshot_queue *queue = xmalloc(sizeof(*queue));

    *queue = (struct snapshot_queue){
        .backend = backend,
        .catalog = catalog,
        .advance = timer_new(base, advance, queue),
    };
    TAILQ_INIT(&queue->requests);
    return queue;
}

void snapshot_queue_free(struct snapshot_queue *queue)
{
    struct snapshot_request *next;

    if (!queue)
        return;
    for (struct snapshot_request *request = TAILQ_FIRST(&queue->requests); request;
         request = next) {
        next = TAILQ_NEXT(request, entry);
        request_free(request);
    }
    timer_free(queue->advance);
    free(queue);
}
