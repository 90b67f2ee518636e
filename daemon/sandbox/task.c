#include "daemon/sandbox/task.h"

#include <stdlib.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"

struct member {
    struct sandbox *sandbox;
    TAILQ_ENTRY(member) entry;
};

struct task_wait {
    struct task *task; /* NULL once it has been called back */
    backend_done_fn *done;
    void *context;
    TAILQ_ENTRY(task_wait) entry;
};

struct task {
    const struct sandbox_shared *shared;
    TAILQ_HEAD(, member) members; /* newest first */
    TAILQ_HEAD(, task_wait) waits;
    char *expiry;
    char *files_to_purge; /* until they are purged */
    struct job *purge;
    struct error *purge_error; /* until the waits are told */
    struct timer *advance;
    void (*changed)(void *context);
    void *context;
};

static void wake(void *context)
{
    struct task *task = context;

    timer_wake(task->advance);
}

static struct member *find_member(const struct task *task, enum sandbox_state state)
{
    struct member *member;

    TAILQ_FOREACH(member, &task->members, entry)
        if (sandbox_state(member->sandbox) == state)
            break;
    return member;
}

static void free_member(struct task *task, struct member *member)
{
    TAILQ_REMOVE(&task->members, member, entry);
    sandbox_free(member->sandbox);
    free(member);
}

static void end_all_but(struct task *task, const struct sandbox *kept, const char *why)
{
    struct member *member;

    TAILQ_FOREACH(member, &task->members, entry)
        if (member->sandbox != kept && !sandbox_ending(member->sandbox))
            sandbox_end(member->sandbox, why);
}

static const struct error *find_removal_error(const struct task *task)
{
    const struct member *member;

    TAILQ_FOREACH(member, &task->members, entry)
        if (sandbox_removal_error(member->sandbox))
            return sandbox_removal_error(member->sandbox);
    return NULL;
}

/* Two containers of one task must not run at once: they may share files and ports. */
static void replace_earlier(struct task *task)
{
    struct sandbox *current = task_current(task);

    if (!current || sandbox_state(current) != SANDBOX_REPLACING)
        return;
    end_all_but(task, current, "was replaced");
    if (task_leaving_count(task) > 0)
        return;

    const struct error *stuck = find_removal_error(task);
    if (stuck && sandbox_lease(current)->settings->persistent)
        sandbox_fail(current, error_new(stuck->kind,
                                        "the task's earlier container may still be using its "
                                        "files, and cannot be removed: %s",
                                        stuck->message));
    else
        sandbox_proceed(current);
}

static void on_purged(void *context, const struct error *error)
{
    struct task *task = context;

    if (error) {
        log_warning("the persistent files %s were not deleted: %s", task->files_to_purge,
                    error->message);
        error_free(task->purge_error);
        task->purge_error = error_new(
            error->kind,
            "the task has ended, but its persistent files are not deleted; purge them again: %s",
            error->message);
    }
    task->purge = NULL;
    free(TAKE(task->files_to_purge));
    wake(task);
}

static void purge_when_clear(struct task *task)
{
    struct backend *backend = container_registry_backend(task->shared->registry);

    if (!task->files_to_purge || task->purge || task_leaving_count(task) > 1)
        return;
    if (find_removal_error(task))
        on_purged(task, find_removal_error(task));
    else
        task->purge = backend->ops->purge(backend, task->files_to_purge, on_purged, task);
}

static void serve_waits(struct task *task)
{
    if (task_leaving_count(task) > 0)
        return;

    const struct error *stuck = find_removal_error(task);
    AUTO_ERROR struct error *error = TAKE(task->purge_error);
    struct task_wait *wait;

    if (stuck && !error)
        error =
            error_new(stuck->kind,
                      "the task has ended, and the daemon keeps trying to remove its container: %s",
                      stuck->message);
    while ((wait = TAILQ_FIRST(&task->waits))) {
        TAILQ_REMOVE(&task->waits, wait, entry);
        wait->task = NULL;
        wait->done(wait->context, error);
    }
}

static void advance(void *context)
{
    struct task *task = context;
    struct member *gone;

    while ((gone = find_member(task, SANDBOX_GONE))) {
        if (gone == TAILQ_FIRST(&task->members) && sandbox_has_expired(gone->sandbox)) {
            free(task->expiry);
            task->expiry = xstrdup(sandbox_ending(gone->sandbox));
        }
        free_member(task, gone);
    }
    purge_when_clear(task);
    replace_earlier(task);
    serve_waits(task);
    task->changed(task->context);
}

struct task *task_new(const struct sandbox_shared *shared, void (*changed)(void *context),
                      void *context)
{
    struct task *task = xmalloc(sizeof(*task));

    *task = (struct task){
        .shared = shared,
        .advance = timer_new(container_registry_base(shared->registry), advance, task),
        .changed = changed,
        .context = context,
    };
    TAILQ_INIT(&task->members);
    TAILQ_INIT(&task->waits);
    return task;
}

void task_free(struct task *task)
{
    while (!TAILQ_EMPTY(&task->members))
        free_member(task, TAILQ_FIRST(&task->members));
    job_cancel(task->purge);
    error_free(task->purge_error);
    free(task->files_to_purge);
    timer_free(task->advance);
    free(task->expiry);
    free(task);
}

static struct sandbox *add_member(struct task *task, struct sandbox *sandbox)
{
    struct member *member = xmalloc(sizeof(*member));

    member->sandbox = sandbox;
    TAILQ_INSERT_HEAD(&task->members, member, entry);
    free(TAKE(task->expiry));
    return sandbox;
}

struct sandbox *task_add(struct task *task, struct lease *lease)
{
    return add_member(task, sandbox_new(task->shared, lease, wake, task));
}

struct sandbox *task_adopt(struct task *task, struct lease *lease, struct container_info *info)
{
    return add_member(task, sandbox_adopt(task->shared, lease, info, wake, task));
}

struct sandbox *task_current(const struct task *task)
{
    const struct member *member;

    TAILQ_FOREACH(member, &task->members, entry)
        if (!sandbox_ending(member->sandbox))
            return member->sandbox;
    return NULL;
}

void task_end(struct task *task, const char *why)
{
    struct member *member;

    TAILQ_FOREACH(member, &task->members, entry)
        sandbox_end(member->sandbox, why);
}

void task_disconnect(struct task *task, uint64_t connection)
{
    struct member *member;

    TAILQ_FOREACH(member, &task->members, entry)
        if (sandbox_connection(member->sandbox) == connection)
            sandbox_end(member->sandbox, "was cleaned up, as its connection closed");
}

void task_purge(struct task *task, const char *files)
{
    if (!task->files_to_purge)
        task->files_to_purge = xstrdup(files);
    wake(task);
}

size_t task_load(const struct task *task)
{
    const struct member *member;
    size_t count = task->files_to_purge ? 1 : 0;

    TAILQ_FOREACH(member, &task->members, entry)
        count++;
    return count;
}

size_t task_leaving_count(const struct task *task)
{
    const struct member *member;
    size_t count = task->files_to_purge ? 1 : 0;

    TAILQ_FOREACH(member, &task->members, entry)
        count += sandbox_ending(member->sandbox) && !sandbox_removal_error(member->sandbox);
    return count;
}

const char *task_expiry(const struct task *task)
{
    const struct member *newest = TAILQ_FIRST(&task->members);

    if (newest && sandbox_has_expired(newest->sandbox))
        return sandbox_ending(newest->sandbox);
    return task->expiry;
}

struct task_wait *task_wait_gone(struct task *task, backend_done_fn *done, void *context)
{
    struct task_wait *wait = xmalloc(sizeof(*wait));

    *wait = (struct task_wait){.task = task, .done = done, .context = context};
    TAILQ_INSERT_TAIL(&task->waits, wait, entry);
    wake(task);
    return wait;
}

void task_wait_drop(struct task_wait *wait)
{
    if (wait && wait->task)
        TAILQ_REMOVE(&wait->task->waits, wait, entry);
    free(wait);
}
