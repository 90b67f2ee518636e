#include "daemon/sandbox/pool.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/sandbox/admission.h"
#include "daemon/sandbox/sandbox_private.h"

/* How many expired tasks are remembered, to say so when they are next asked for. */
#define MAX_EXPIRED 1024

TAILQ_HEAD(slots, slot);

/* A task's place in the pool. */
struct slot {
    struct ticket ticket; /* first, so that a ticket leads to its slot */
    char *task_id;
    struct pool *pool;
    struct task *task;
    struct slots *list;
    TAILQ_ENTRY(slot) entry;
};

struct pool {
    struct backend *backend;
    struct sandbox_shared shared;
    struct admission admission;
    void *index;           /* a tree of every slot */
    struct slots admitted; /* tasks that have a sandbox, if only one that is ending */
    struct slots queue;
    struct slots expired;
    size_t expired_count;

    struct timer *advance;
    struct job *tidying;
    void (*settled)(void *context);
    void (*stopped)(void *context);
    void *context;
};

static void wake(void *context)
{
    struct pool *pool = context;

    timer_wake(pool->advance);
}

/* Slots. */

static int compare_slots(const void *a, const void *b)
{
    const struct slot *left = a, *right = b;
    int order = caller_compare(left->ticket.owner, right->ticket.owner);

    return order ? order : strcmp(left->task_id, right->task_id);
}

static struct slot *find_slot(const struct pool *pool, const struct caller *owner,
                              const char *task_id)
{
    const struct slot key = {.ticket.owner = owner, .task_id = (char *)task_id};
    struct slot **found = tfind(&key, &pool->index, compare_slots);

    return found ? *found : NULL;
}

/* `list` may be NULL. */
static void move_slot(struct slot *slot, struct slots *list)
{
    struct pool *pool = slot->pool;

    if (slot->list == list)
        return;
    if (slot->list)
        TAILQ_REMOVE(slot->list, slot, entry);
    if (list)
        TAILQ_INSERT_TAIL(list, slot, entry);
    pool->expired_count += (size_t)(list == &pool->expired) - (slot->list == &pool->expired);
    slot->list = list;
}

static void free_slot(void *context)
{
    struct slot *slot = context;

    move_slot(slot, NULL);
    admission_remove(&slot->pool->admission, &slot->ticket);
    task_free(slot->task);
    caller_unref(slot->ticket.owner);
    free(slot->task_id);
    free(slot);
}

static void delete_slot(struct slot *slot)
{
    tdelete(slot, &slot->pool->index, compare_slots);
    free_slot(slot);
}

static void on_task_changed(void *context)
{
    struct slot *slot = context;
    struct pool *pool = slot->pool;
    enum task_state state = task_state(slot->task);

    wake(pool);
    admission_update(&pool->admission, &slot->ticket, task_counts(slot->task),
                     state == TASK_QUEUED);
    if (state == TASK_GONE)
        delete_slot(slot);
    else if (state == TASK_EXPIRED)
        move_slot(slot, &pool->expired);
    else
        move_slot(slot, state == TASK_QUEUED ? &pool->queue : &pool->admitted);
    if (pool->expired_count > MAX_EXPIRED)
        delete_slot(TAILQ_FIRST(&pool->expired));
}

static struct slot *get_slot(struct pool *pool, const struct caller *owner, const char *task_id)
{
    struct slot *slot = find_slot(pool, owner, task_id);

    if (slot)
        return slot;
    slot = xmalloc(sizeof(*slot));
    *slot =
        (struct slot){.ticket.owner = caller_ref(owner), .task_id = xstrdup(task_id), .pool = pool};
    slot->task = task_new(&pool->shared, owner, task_id, on_task_changed, slot);
    admission_add(&pool->admission, &slot->ticket);
    xcheck(tsearch(slot, &pool->index, compare_slots));
    return slot;
}

/* Room. */

static void serve_queue(struct pool *pool)
{
    struct ticket *ticket;

    while ((ticket = admission_next(&pool->admission)))
        task_admit(((struct slot *)ticket)->task);
}

struct error *pool_add(struct pool *pool, struct lease *lease, bool queue, struct sandbox **sandbox)
{
    serve_queue(pool);

    struct slot *slot = get_slot(pool, lease->owner, lease->task_id);
    bool replaces = task_state(slot->task) == TASK_ACTIVE;
    AUTO_ERROR struct error *full =
        replaces ? NULL : admission_check(&pool->admission, &slot->ticket);

    if (full && !queue)
        return TAKE(full);
    *sandbox = task_add(slot->task, lease, full ? TASK_QUEUED : TASK_ACTIVE);
    if (!full)
        task_admit(slot->task);
    return NULL;
}

struct error *pool_purge(struct pool *pool, const struct caller *owner, const char *task_id)
{
    AUTO_FREE char *files = caller_name_files(owner, task_id);
    struct slot *slot = get_slot(pool, owner, task_id);

    if (admission_owner_counts(&slot->ticket).leaving >= MAX_LEAVING_PER_USER)
        return error_new(ERROR_CAPACITY,
                         "%d of your tasks are still being removed; try again later",
                         MAX_LEAVING_PER_USER);
    task_purge(slot->task, files);
    return NULL;
}

/* Look-ups. */

struct task *pool_task(const struct pool *pool, const struct caller *owner, const char *task_id)
{
    const struct slot *slot = find_slot(pool, owner, task_id);

    return slot ? slot->task : NULL;
}

struct error *pool_find(const struct pool *pool, const struct caller *owner, const char *task_id,
                        struct sandbox **sandbox)
{
    const struct task *task = pool_task(pool, owner, task_id);

    if (task && (*sandbox = task_current(task)))
        return NULL;
    if (task && task_expiry(task))
        return error_new(ERROR_TASK_NOT_FOUND, "the task \"%s\" %s; call create for a new one",
                         task_id, task_expiry(task));
    return error_new(ERROR_TASK_NOT_FOUND, "there is no task \"%s\"; call create first", task_id);
}

void pool_each(const struct pool *pool, void (*visit)(void *context, struct sandbox *sandbox),
               void *context)
{
    const struct slots *lists[] = {&pool->admitted, &pool->queue};
    const struct slot *slot;

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        TAILQ_FOREACH(slot, lists[i], entry)
            if (task_current(slot->task))
                visit(context, task_current(slot->task));
}

void pool_disconnect(struct pool *pool, uint64_t connection)
{
    sandbox_end_tied(&pool->shared, connection);
}

struct backend *pool_backend(const struct pool *pool)
{
    return pool->backend;
}

size_t pool_sandbox_count(const struct pool *pool)
{
    return pool->admission.total.active;
}

struct warm_pool *pool_warm(const struct pool *pool)
{
    return pool->shared.warm;
}

struct store *pool_store(const struct pool *pool)
{
    return pool->shared.store;
}

/* Starting and stopping. */

bool pool_is_removing(const struct pool *pool)
{
    return pool->admission.total.removing > 0 || warm_pool_leaving_count(pool->shared.warm) > 0;
}

static void on_tidied(void *context, const struct error *error)
{
    struct pool *pool = context;

    if (error)
        log_debug("the back end could not tidy up: %s", error->message);
    pool->tidying = NULL;
    TAKE(pool->stopped)(pool->context);
}

static void advance(void *context)
{
    struct pool *pool = context;

    serve_queue(pool);
    if (pool->settled && pool->admission.total.connecting == 0)
        TAKE(pool->settled)(pool->context);
    if (pool->stopped && !pool->tidying && !pool_is_removing(pool))
        pool->tidying = pool->backend->ops->tidy(pool->backend, on_tidied, pool);
}

void pool_stop(struct pool *pool, void (*stopped)(void *context))
{
    struct slot *slot;

    pool->settled = NULL;
    pool->stopped = stopped;
    warm_pool_drain(pool->shared.warm, NULL);
    if (strcmp(pool->shared.config->on_stop, "remove") == 0)
        TAILQ_FOREACH(slot, &pool->admitted, entry)
            task_end(slot->task, "was cleaned up, as the daemon stopped");
    wake(pool);
}

void pool_reconfigure(struct pool *pool)
{
    struct slot *slot;

    warm_pool_reconfigure(pool->shared.warm);
    TAILQ_FOREACH(slot, &pool->queue, entry)
        admission_update(&pool->admission, &slot->ticket, slot->ticket.counts, true);
    wake(pool);
}

static void on_images_changed(void *context)
{
    struct pool *pool = context;

    warm_pool_refresh(pool->shared.warm);
}

static void on_engine_available(void *context)
{
    struct pool *pool = context;

    container_registry_find_strays(pool->shared.registry);
    warm_pool_refresh(pool->shared.warm);
}

static void on_container_appeared(void *context, const char *name)
{
    struct pool *pool = context;

    container_registry_note_appeared(pool->shared.registry, name);
}

static void on_container_changed(void *context, const char *name)
{
    struct pool *pool = context;

    container_registry_note_changed(pool->shared.registry, name);
}

static void adopt_record(void *context, struct lease *lease, struct container_info *info)
{
    struct pool *pool = context;
    struct slot *slot = get_slot(pool, lease->owner, lease->task_id);

    sandbox_adopt(task_add(slot->task, lease, TASK_ACTIVE), info);
}

static void keep_container(void *context, const char *container)
{
    struct pool *pool = context;

    container_registry_add(pool->shared.registry, container, NULL, NULL);
}

static struct error *open_shared(struct pool *pool, struct event_base *base)
{
    static const struct backend_listener listener = {
        .available = on_engine_available,
        .images_changed = on_images_changed,
        .container_appeared = on_container_appeared,
        .container_changed = on_container_changed,
    };
    static const struct store_visitor visitor = {adopt_record, keep_container};
    struct sandbox_shared *shared = &pool->shared;

    struct error *error = store_open(pool->shared.config, &shared->store);
    if (error)
        return error;

    struct backend_options options = {
        .base = base,
        .config = pool->shared.config,
        .owner = store_id(shared->store),
        .listener = &listener,
        .context = pool,
    };
    if ((error = options.config->backend_type->new (&options, &pool->backend)))
        return error;
    shared->registry = container_registry_new(base, pool->backend, options.owner);
    shared->warm = warm_pool_new(shared->registry, pool->shared.config, wake, pool);
    return store_load(shared->store, &visitor, pool);
}

struct error *pool_new(struct event_base *base, const struct config *config,
                       void (*settled)(void *context), void *context, struct pool **made)
{
    struct pool *pool = xmalloc(sizeof(*pool));

    *pool = (struct pool){
        .shared.config = config,
        .admission.config = config,
        .advance = timer_new(base, advance, pool),
        .settled = settled,
        .context = context,
    };
    TAILQ_INIT(&pool->admitted);
    TAILQ_INIT(&pool->queue);
    TAILQ_INIT(&pool->expired);

    struct error *error = open_shared(pool, base);
    if (error) {
        pool_free(pool);
        return error;
    }
    wake(pool);
    *made = pool;
    return NULL;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    job_cancel(pool->tidying);
    tdestroy(pool->index, free_slot);
    warm_pool_free(pool->shared.warm);
    container_registry_free(pool->shared.registry);
    if (pool->backend)
        pool->backend->ops->free(pool->backend);
    store_free(pool->shared.store);
    timer_free(pool->advance);
    free(pool);
}
