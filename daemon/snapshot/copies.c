#include "daemon/snapshot/copies.h"

#include <stdlib.h>

#include "daemon/sandbox/description.h"

struct copy {
    struct copies *copies;
    struct hold *hold;
    struct sandbox *sandbox;
    struct sandbox_origin origin;
};

struct copies {
    struct pool *pool;
    char *batch; /* until they are kept or given up */
    size_t staged_count;
    size_t ready_count;
    struct timer *all_staged;
    const struct copies_handler *handler;
    void *context;
    size_t count;
    struct copy each[];
};

static void on_all_staged(void *context)
{
    const struct copies *copies = context;

    copies->handler->staged(copies->context);
}

static void on_staged(void *context, struct sandbox *sandbox)
{
    struct copies *copies = ((struct copy *)context)->copies;

    (void)sandbox;
    if (++copies->staged_count == copies->count)
        timer_wake(copies->all_staged);
}

static void on_ready(void *context, struct sandbox *sandbox)
{
    struct copy *copy = context;
    struct copies *copies = copy->copies;

    copy->origin = sandbox_claim_origin(sandbox);
    if (++copies->ready_count == copies->count)
        copies->handler->ready(copies->context);
}

static void give_up(struct copies *copies)
{
    if (!copies->batch)
        return;
    timer_clear(copies->all_staged);
    for (size_t i = 0; i < copies->count; i++) {
        struct copy *copy = &copies->each[i];
        const struct lease *lease = sandbox_lease(copy->sandbox);

        sandbox_fail(copy->sandbox,
                     error_new(ERROR_CANCELLED, "the fork that was making it did not finish"));
        if (lease->settings->persistent)
            task_purge(pool_task(copies->pool, lease->owner, lease->task_id));
        hold_drop(TAKE(copy->hold));
    }
    store_end_batch(pool_store(copies->pool), TAKE(copies->batch));
}

static void on_failed(void *context, const struct error *error)
{
    struct copy *copy = context;
    struct copies *copies = copy->copies;

    if (!copies->batch)
        return;
    /* The sandbox is still there while its holds are told, and may be only lost. */
    give_up(copies);
    copies->handler->failed(copies->context, error);
}

static void on_ending(void *context)
{
    struct copy *copy = context;
    AUTO_ERROR struct error *error =
        error_new(ERROR_CANCELLED, "the task \"%s\" %s", sandbox_lease(copy->sandbox)->task_id,
                  sandbox_ending(copy->sandbox));

    on_failed(copy, error);
}

static struct error *check_is_new(const struct pool *pool, const struct lease *lease)
{
    const struct task *task = pool_task(pool, lease->owner, lease->task_id);

    if (task && task_current(task))
        return error_param(ERROR_CONFLICT, "task_ids",
                           "the task \"%s\" exists; choose another id, or clean it up first",
                           lease->task_id);
    if (lease->settings->persistent && persistent_has(pool_persistent(pool), lease))
        return error_param(ERROR_CONFLICT, "task_ids",
                           "the task \"%s\" has persistent files; choose another id, or delete "
                           "them with cleanup and purge: true",
                           lease->task_id);
    return NULL;
}

static struct error *check_all(const struct pool *pool, const struct copies_spec *spec)
{
    struct lease lease = *spec->model;
    struct error *error = NULL;

    for (size_t i = 0; !error && i < json_array_size(spec->task_ids); i++) {
        lease.task_id = (char *)json_string_value(json_array_get(spec->task_ids, i));
        error = check_is_new(pool, &lease);
    }
    return error;
}

static struct error *add(struct copies *copies, const struct copies_spec *spec, const char *task_id)
{
    static const struct hold_handler handler = {
        .staged = on_staged, .ready = on_ready, .failed = on_failed, .ending = on_ending};
    struct copy *copy = &copies->each[copies->count];
    struct lease lease = lease_like(spec->model, task_id);

    lease.batch = xstrdup(copies->batch);
    lease.created_at = timer_wall_clock();

    struct error *error = pool_add(copies->pool, &lease, spec->queue, &copy->sandbox);
    lease_clear(&lease);
    if (error)
        return error;
    copies->count++;
    copy->copies = copies;
    sandbox_stage(copy->sandbox, spec->image_id);
    copy->hold = sandbox_hold(copy->sandbox, HOLD_CREATE, &handler, copy);
    return NULL;
}

struct error *copies_new(struct event_base *base, struct pool *pool, const struct copies_spec *spec,
                         const struct copies_handler *handler, void *context, struct copies **made)
{
    size_t count = json_array_size(spec->task_ids);
    struct error *error = check_all(pool, spec);

    if (error)
        return error;

    struct copies *copies = xcalloc(1, sizeof(*copies) + count * sizeof(copies->each[0]));
    *copies = (struct copies){
        .pool = pool,
        .all_staged = timer_new(base, on_all_staged, copies),
        .handler = handler,
        .context = context,
    };
    error = store_begin_batch(pool_store(pool), &copies->batch);
    for (size_t i = 0; !error && i < count; i++)
        error = add(copies, spec, json_string_value(json_array_get(spec->task_ids, i)));
    if (error)
        copies_free(copies);
    else
        *made = copies;
    return error;
}

void copies_free(struct copies *copies)
{
    if (!copies)
        return;
    give_up(copies);
    for (size_t i = 0; i < copies->count; i++)
        hold_drop(copies->each[i].hold);
    timer_free(copies->all_staged);
    free(copies);
}

struct sandbox *copies_at(const struct copies *copies, size_t index)
{
    return index < copies->count ? copies->each[index].sandbox : NULL;
}

void copies_restage(struct copies *copies, const struct settings *settings)
{
    copies->staged_count = 0;
    for (size_t i = 0; i < copies->count; i++)
        sandbox_restage(copies->each[i].sandbox, settings);
}

void copies_unstage(struct copies *copies)
{
    for (size_t i = 0; i < copies->count; i++)
        sandbox_unstage(copies->each[i].sandbox);
}

json_t *copies_keep(struct copies *copies)
{
    json_t *list = xcheck(json_array());

    store_end_batch(pool_store(copies->pool), TAKE(copies->batch));
    for (size_t i = 0; i < copies->count; i++)
        json_array_append_new(
            list, description_of_created(copies->each[i].sandbox, copies->each[i].origin));
    return list;
}
