#include "daemon/snapshot/queue.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/timer.h"
#include "daemon/settings/path.h"

/* Commits are slow, and must leave the engine room to make and remove containers. */
#define MAX_COMMITS 4

struct snapshot_order {
    struct snapshot_queue *queue;
    char *name;
    struct hold *hold;
    struct sandbox *sandbox; /* while the hold lets it be used */
    char *key;               /* these two are set once the commit has begun */
    struct job *commit;
    snapshot_done_fn *done; /* NULL once nobody waits */
    void *context;
    TAILQ_ENTRY(snapshot_order) entry;
};

struct snapshot_queue {
    struct backend *backend;
    struct snapshot_catalog *catalog;
    TAILQ_HEAD(, snapshot_order) orders;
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

/* An order's life. */

static void set_frozen(const struct snapshot_order *order, bool frozen)
{
    struct channel *channel =
        order->sandbox ? container_channel(sandbox_container(order->sandbox)) : NULL;

    if (channel)
        channel_set_frozen(channel, frozen);
}

static void order_free(struct snapshot_order *order)
{
    TAILQ_REMOVE(&order->queue->orders, order, entry);
    timer_wake(order->queue->advance);
    job_cancel(order->commit);
    hold_drop(order->hold);
    free(order->name);
    free(order->key);
    free(order);
}

static void report(struct snapshot_order *order, const struct error *error,
                   const struct snapshot *snapshot)
{
    if (order->done)
        TAKE(order->done)(order->context, error, snapshot);
    timer_wake(order->queue->advance);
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

static struct error *keep(const struct snapshot_order *order, const struct commit_facts *facts)
{
    const struct lease *lease = sandbox_lease(order->sandbox);
    __attribute__((cleanup(snapshot_clear))) struct snapshot snapshot = {
        .key = xstrdup(order->key),
        .owner = caller_ref(lease->owner),
        .name = xstrdup(order->name),
        .profile = xstrdup(lease->profile),
        .size = facts->size,
        .excluded = xcheck(json_deep_copy(facts->excluded)),
        .created_at = timer_wall_clock(),
    };
    struct error *error;

    if ((error = check_workdir(order->sandbox, facts->excluded)) ||
        (error = settings_to_keep(lease->settings, facts->image, &snapshot.settings)))
        return error;
    return snapshot_catalog_keep(order->queue->catalog, &snapshot);
}

static void on_committed(void *context, const struct error *error, const struct commit_facts *facts)
{
    struct snapshot_order *order = context;
    struct snapshot_catalog *catalog = order->queue->catalog;
    AUTO_ERROR struct error *refusal = !error && order->done ? keep(order, facts) : NULL;

    order->commit = NULL;
    set_frozen(order, false);
    if (error || refusal || !order->done) {
        snapshot_catalog_abandon(catalog, order->key,
                                 error && error->kind == ERROR_ENGINE_UNAVAILABLE);
        report(order, error ? error : refusal, NULL);
    } else {
        report(order, NULL,
               snapshot_catalog_find(catalog, sandbox_lease(order->sandbox)->owner, order->name));
    }
}

static struct error *begin(struct snapshot_order *order)
{
    struct snapshot_queue *queue = order->queue;
    const struct caller *owner = sandbox_lease(order->sandbox)->owner;
    struct error *error;

    order->key = snapshot_new_key();
    if ((error = check_workdir(order->sandbox, NULL)) ||
        (error = snapshot_catalog_check_room(queue->catalog, owner, order->name)) ||
        (error = snapshot_catalog_announce(queue->catalog, order->key)))
        return error;

    struct commit_spec spec = {
        .container = container_info(sandbox_container(order->sandbox))->name,
        .key = order->key,
    };
    set_frozen(order, true);
    order->commit = queue->backend->ops->commit(queue->backend, &spec, on_committed, order);
    return NULL;
}

static void on_ready(void *context, struct sandbox *sandbox)
{
    struct snapshot_order *order = context;

    order->sandbox = sandbox;
    timer_wake(order->queue->advance);
}

/* An image whose container went away during the commit may hold only some of its files. */
static void on_failed(void *context, const struct error *error)
{
    struct snapshot_order *order = context;

    order->sandbox = NULL;
    hold_drop(TAKE(order->hold));
    report(order, error, NULL);
}

static void on_ending(void *context)
{
    struct snapshot_order *order = context;
    AUTO_ERROR struct error *error =
        error_new(ERROR_CANCELLED, "the task %s", sandbox_ending(order->sandbox));

    on_failed(order, error);
}

/* The queue. */

static bool may_begin(const struct snapshot_order *order)
{
    const struct snapshot_order *other;
    size_t commits = 0;

    if (!order->done || !order->sandbox || order->commit)
        return false;
    TAILQ_FOREACH(other, &order->queue->orders, entry)
        if (other->commit && (other->sandbox == order->sandbox || ++commits == MAX_COMMITS))
            return false;
    return true;
}

static void advance(void *context)
{
    struct snapshot_queue *queue = context;
    struct snapshot_order *next;

    for (struct snapshot_order *order = TAILQ_FIRST(&queue->orders); order; order = next) {
        AUTO_ERROR struct error *error = may_begin(order) ? begin(order) : NULL;

        if (error)
            report(order, error, NULL);
        next = TAILQ_NEXT(order, entry);
        if (!order->done && !order->commit)
            order_free(order);
    }
}

struct snapshot_order *snapshot_queue_add(struct snapshot_queue *queue, struct sandbox *sandbox,
                                          const char *name, snapshot_done_fn *done, void *context)
{
    static const struct hold_handler handler = {
        .ready = on_ready,
        .failed = on_failed,
        .ending = on_ending,
    };
    struct snapshot_order *order = xmalloc(sizeof(*order));

    *order = (struct snapshot_order){
        .queue = queue,
        .name = xstrdup(name),
        .hold = sandbox_hold(sandbox, HOLD_USE, &handler, order),
        .done = done,
        .context = context,
    };
    TAILQ_INSERT_TAIL(&queue->orders, order, entry);
    return order;
}

void snapshot_queue_cancel(struct snapshot_order *order)
{
    if (!order)
        return;
    order->done = NULL;
    timer_wake(order->queue->advance);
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
    TAILQ_INIT(&queue->orders);
    return queue;
}

void snapshot_queue_free(struct snapshot_queue *queue)
{
    struct snapshot_order *next;

    if (!queue)
        return;
    for (struct snapshot_order *order = TAILQ_FIRST(&queue->orders); order; order = next) {
        next = TAILQ_NEXT(order, entry);
        order_free(order);
    }
    timer_free(queue->advance);
    free(queue);
}
