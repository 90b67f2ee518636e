#include "daemon/guest/process/leftover.h"

#include <stdlib.h>

/* Once their worker has been killed, only a scan of /proc tells whether they still run. */
#define ORPHAN_POLL SECOND

struct leftover {
    struct loop *loop;
    struct tree_killer *killer;
    struct worker *worker;
    struct buffer request;
    struct timer check;
    struct tree_kill *kill;
    loop_fn *gone; /* NULL until it is watched */
    void *context;
};

static bool signal_tree(struct tree_killer *killer, const struct worker_state *state, int signal)
{
    return tree_killer_signal(killer, &state->tree, state->dead ? TREE_NO_COMMAND : 0, signal);
}

static bool is_any_left(struct tree_killer *killer, const struct worker_state *state)
{
    return !(state->reports & REPORT_EMPTY) && (!state->dead || signal_tree(killer, state, 0));
}

static void check(void *context)
{
    struct leftover *leftover = context;
    const struct worker_state *state = worker_state(leftover->worker);

    if (!leftover->gone)
        return;
    if (!is_any_left(leftover->killer, state)) {
        leftover->gone(leftover->context);
    } else if (state->dead) {
        if (leftover->kill)
            tree_kill_set_orphaned(leftover->kill, 0);
        loop_set_timer(leftover->loop, &leftover->check, loop_now() + ORPHAN_POLL);
    }
}

static void check_soon(void *context)
{
    struct leftover *leftover = context;

    loop_set_timer(leftover->loop, &leftover->check, loop_now());
}

struct leftover *leftover_new(struct loop *loop, struct worker_pool *pool, struct worker *worker,
                              struct buffer *request)
{
    struct tree_killer *killer = worker_pool_killer(pool);

    if (!is_any_left(killer, worker_state(worker)))
        return NULL;

    struct leftover *leftover = xmalloc(sizeof(*leftover));
    *leftover = (struct leftover){
        loop, killer, worker, TAKE_LEAVING(*request, (struct buffer){0}), {check, leftover}};
    worker_hand_over(worker, check_soon, leftover);
    return leftover;
}

void leftover_free(struct leftover *leftover)
{
    if (!leftover)
        return;
    loop_stop_timer(&leftover->check);
    tree_kill_free(leftover->kill);
    worker_release(leftover->worker);
    buffer_clear(&leftover->request);
    free(leftover);
}

struct buffer leftover_take_request(struct leftover *leftover)
{
    return TAKE_LEAVING(leftover->request, (struct buffer){0});
}

void leftover_watch(struct leftover *leftover, loop_fn *gone, void *context)
{
    leftover->gone = gone;
    leftover->context = context;
    check_soon(leftover);
}

void leftover_put_exit(const struct leftover *leftover, struct buffer *result)
{
    const struct worker_state *state = worker_state(leftover->worker);
    const siginfo_t *last = &state->shared->last_reaped;

    if (state->reports & REPORT_EMPTY)
        message_put_number(result, last->si_code == CLD_EXITED ? FIELD_EXIT_CODE : FIELD_SIGNAL,
                           (uint64_t)last->si_status);
}

void leftover_signal(struct leftover *leftover, int signal)
{
    const struct worker_state *state = worker_state(leftover->worker);

    signal_tree(leftover->killer, state, signal);
    /* One round can miss a process that is being forked. */
    if (signal == SIGKILL && !leftover->kill)
        leftover->kill = tree_kill_start(leftover->killer, &state->tree, 0, check_soon, leftover);
    check_soon(leftover);
}
