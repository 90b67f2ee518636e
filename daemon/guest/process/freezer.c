/*
 * A shell with job control takes a child that it sees stop for one that was suspended. So a process
 * is stopped only after its parent has, and goes on before its parent does. One that is stopped
 * already gets neither signal.
 */
#include "daemon/guest/process/freezer.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/guest/system/procfs.h"

/* After the first, no process waits for its parent. After the second, none is waited for. */
#define PATIENCE (500 * MILLISECOND)
#define LONGEST_WAIT (3 * SECOND)

struct freezer {
    struct loop *loop;
    struct worker_pool *pool;
    struct procfs *procfs;

    struct freezer_user *holder;
    uint64_t began;
    struct timer next_round; /* set until the processes have stopped */
    struct buffer signalled; /* pid_t, in order */

    struct list waiting;
    struct deferred admit;
};

static void collect(void *processes, const struct process *process)
{
    buffer_append(processes, process, sizeof(*process));
}

static int compare_pids(const void *one, const void *other)
{
    return ((const struct process *)one)->pid - ((const struct process *)other)->pid;
}

static bool is_stopped(const struct process *process)
{
    return process->state == 'T' || process->state == 't';
}

static bool is_zombie(const struct process *process)
{
    return process->state == 'Z' || process->state == 'X';
}

static bool has_still_parent(const struct freezer *freezer, const struct buffer *processes,
                             const struct process *child)
{
    const struct process *parent =
        bsearch(&(struct process){child->parent}, processes->data, processes->size / sizeof(*child),
                sizeof(*child), compare_pids);

    return !parent || is_stopped(parent) || is_zombie(parent) ||
           worker_pool_has_pid(freezer->pool, parent->pid);
}

/* True if nothing was found running. A zombie may be the first thread of some that live on. */
static bool stop_more(struct freezer *freezer, bool in_order)
{
    AUTO_BUFFER struct buffer processes = {0};
    bool is_still = !worker_pool_is_starting(freezer->pool);

    procfs_walk(freezer->procfs, collect, &processes);
    for (size_t i = 0; i < processes.size / sizeof(struct process); i++) {
        const struct process *process = (const struct process *)processes.data + i;

        if (is_stopped(process) || worker_pool_has_pid(freezer->pool, process->pid))
            continue;
        is_still &= is_zombie(process);
        if ((!in_order || has_still_parent(freezer, &processes, process)) &&
            kill(process->pid, SIGSTOP) == 0)
            buffer_append(&freezer->signalled, &process->pid, sizeof(pid_t));
    }
    return is_still;
}

/* True if it was the last. */
static bool take_round(struct freezer *freezer)
{
    uint64_t elapsed = loop_now() - freezer->began;

    freezer->holder->is_partial = !stop_more(freezer, elapsed < PATIENCE);
    if (!freezer->holder->is_partial || elapsed >= LONGEST_WAIT)
        return true;
    loop_set_timer(freezer->loop, &freezer->next_round, loop_now() + MAX(MILLISECOND, elapsed / 8));
    return false;
}

static void on_next_round(void *context)
{
    struct freezer *freezer = context;

    if (take_round(freezer))
        freezer->holder->ready(freezer->holder->context);
}

bool freezer_admits(struct freezer *freezer, struct freezer_user *user)
{
    if (freezer->holder)
        list_append(&freezer->waiting, &user->link);
    return !freezer->holder;
}

bool freezer_freeze(struct freezer *freezer, struct freezer_user *user)
{
    if (freezer->holder == user)
        return !loop_timer_is_set(&freezer->next_round);
    if (!freezer_admits(freezer, user))
        return false;
    freezer->holder = user;
    freezer->began = loop_now();
    return take_round(freezer);
}

void freezer_leave(struct freezer *freezer, struct freezer_user *user)
{
    const pid_t *signalled = (const pid_t *)freezer->signalled.data;

    list_remove(&user->link);
    if (freezer->holder != user)
        return;
    for (size_t i = freezer->signalled.size / sizeof(pid_t); i > 0; i--)
        kill(signalled[i - 1], SIGCONT);
    buffer_clear(&freezer->signalled);
    loop_stop_timer(&freezer->next_round);
    freezer->holder = NULL;
    loop_defer(freezer->loop, &freezer->admit);
}

static void admit(void *context)
{
    struct freezer *freezer = context;

    while (!freezer->holder && !list_empty(&freezer->waiting)) {
        struct freezer_user *user = LIST_ITEM(freezer->waiting.next, struct freezer_user, link);

        list_remove(&user->link);
        user->ready(user->context);
    }
}

struct freezer *freezer_new(struct loop *loop, struct worker_pool *pool)
{
    struct freezer *freezer = xmalloc(sizeof(*freezer));

    *freezer = (struct freezer){loop, pool, procfs_open(), .next_round = {on_next_round, freezer},
                                .admit = {admit, freezer}};
    list_init(&freezer->waiting);
    return freezer;
}
