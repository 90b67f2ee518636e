#include "daemon/guest/process/worker_call.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/guest/base/failure.h"
#include "daemon/guest/io/terminal.h"

/* How many workers may die before they begin. One `kill -9 -1` takes every idle one. */
#define MAX_ATTEMPTS 32

struct task {
    struct loop *loop;
    struct crew *crew;
    struct order order; /* kept for another worker to take over */
    task_done_fn *done;
    const struct task_listener *listener;
    void *context;

    struct worker *worker;
    unsigned attempts;
    struct step finish_later;
    struct buffer result;

    bool cancelled;
    bool killed; /* the cancel found the command running */
    struct kill *kill;
};

static void advance(void *context);

static void release_worker(struct task *task)
{
    kill_free(TAKE(task->kill));
    if (task->worker)
        crew_release(TAKE(task->worker));
}

static void finish(void *context)
{
    AUTO_FREE struct task *task = context;

    release_worker(task);
    order_clear(&task->order);
    task->done(task->context, &task->result);
    buffer_clear(&task->result);
}

static void hire(struct task *task)
{
    release_worker(task);
    task->attempts++;
    task->worker = crew_hire(task->crew, &task->order, advance, task);
    if (task->worker)
        return;
    if (task->order.kind != ORDER_UNDO)
        failure_set_capacity(&task->result, errno);
    loop_defer(task->loop, &task->finish_later);
}

static void put_exit(struct task *task, const struct slate *slate)
{
    struct buffer *result = &task->result;

    if (slate->start_error)
        message_put_number(result, FIELD_ERRNO, (uint64_t)slate->start_error);
    else
        message_put_number(result,
                           slate->reaped.si_code == CLD_EXITED ? FIELD_EXIT_CODE : FIELD_SIGNAL,
                           (uint64_t)slate->reaped.si_status);
    if (task->killed)
        message_put_number(result, FIELD_KILLED, 1);
    message_put_number(result, FIELD_CPU, slate->cpu);
    message_put_number(result, FIELD_MEMORY, slate->memory);
}

static void conclude(void *context)
{
    struct task *task = context;
    const struct worker_state *state = crew_state(task->worker);

    /* After an undo, the result is that of the order that went wrong. */
    if (task->order.kind != ORDER_UNDO)
        buffer_append(&task->result, state->reply.data, state->reply.size);
    if (slate_has_exit(state->slate) && !message_has(buffer_bytes(&task->result), FIELD_FAILURE))
        put_exit(task, state->slate);
    finish(task);
}

static void undo(struct task *task, const struct slate *slate)
{
    struct order order = ORDER_INIT(ORDER_UNDO);
    struct bytes message = buffer_bytes(&task->order.message);
    AUTO_FREE char *path = xstrndup(slate->undo_path, sizeof(slate->undo_path));
    struct bytes identity;

    if (message_next_bytes(&message, ORDER_IDENTITY, &identity))
        message_put_bytes(&order.message, ORDER_IDENTITY, identity);
    message_put_string(&order.message, FIELD_PATH, path);
    if (slate->undo_size != SLATE_REMOVE)
        message_put_number(&order.message, FIELD_SIZE, (uint64_t)slate->undo_size);

    order_clear(&task->order);
    task->order = order;
    task->attempts = 0;
    hire(task);
}

static void explain_death(struct task *task, const struct slate *slate)
{
    if (task->cancelled && slate->phase != PHASE_COMMITTED)
        failure_set_cancelled(&task->result);
    else
        failure_set(&task->result, FAILURE_INTERNAL,
                    "the process that served this call was killed, by a command or for want of "
                    "memory, %s",
                    slate->phase == PHASE_COMMITTED
                        ? "as it changed the file; read the file to see which content it has"
                        : "and nothing was changed; try again");
}

/* The worker died with no reply, and with no command to show for it. */
static void recover(struct task *task, const struct slate *slate)
{
    bool untouched = slate->phase == PHASE_FRESH || slate->phase == PHASE_LAUNCHED;
    bool undoing = task->order.kind == ORDER_UNDO;

    if (untouched && (undoing || !task->cancelled) && task->attempts < MAX_ATTEMPTS) {
        hire(task);
        return;
    }
    if (!undoing)
        explain_death(task, slate);
    if (slate->must_undo && !undoing)
        undo(task, slate);
    else
        finish(task);
}

static void start_kill(struct task *task, uint64_t grace)
{
    const struct worker_state *state = crew_state(task->worker);

    task->kill = kill_start(crew_killer(task->crew), &state->tree, grace, conclude, task);
    if (state->dead)
        kill_orphan(task->kill, slate_has_exit(state->slate) ? 0 : state->slate->command);
}

static void go_on_without_worker(struct task *task, const struct slate *slate)
{
    if (slate->command == 0)
        recover(task, slate);
    else if (task->kill)
        kill_orphan(task->kill, slate_has_exit(slate) ? 0 : slate->command);
    else if (slate_has_exit(slate))
        conclude(task);
}

static void advance(void *context)
{
    struct task *task = context;
    const struct worker_state *state = crew_state(task->worker);
    const struct slate *slate = state->slate;
    bool replied = state->reports & REPORT_REPLY;

    if ((state->reports & REPORT_STARTED) || (state->dead && slate->command > 0))
        memory_close_at(&task->order.streams[STDIN_FILENO]);
    if ((state->reports & REPORT_ABANDON) && !task->kill)
        start_kill(task, 0);

    if (task->listener && (state->reports & REPORT_STARTED) && !slate->start_error)
        task->listener->started(task->context);
    if (task->listener && task_claim(task))
        task->listener->claimed(task->context);

    if (replied && (!task->kill || (state->reports & REPORT_EMPTY)))
        conclude(task);
    else if (state->dead)
        go_on_without_worker(task, slate);
}

struct task *task_start(struct loop *loop, struct crew *crew, struct order *order,
                        task_done_fn *done, void *context)
{
    struct task *task = xmalloc(sizeof(*task));

    *task =
        (struct task){loop, crew, *order, done, .context = context, .finish_later = {finish, task}};
    *order = ORDER_INIT(order->kind);
    terminal_hand_over(&task->order);
    hire(task);
    return task;
}

void task_listen(struct task *task, const struct task_listener *listener)
{
    task->listener = listener;
}

const struct claim *task_claim(const struct task *task)
{
    const struct worker_state *state = task->worker ? crew_state(task->worker) : NULL;

    return state && !state->dead && (state->reports & REPORT_CLAIM) ? &state->slate->claim : NULL;
}

void task_grant(struct task *task, uint64_t size)
{
    crew_grant(task->worker, size);
}

void task_cancel(struct task *task, uint64_t grace)
{
    if (!task->worker || task->order.kind == ORDER_UNDO)
        return;

    struct slate *slate = crew_state(task->worker)->slate;
    task->cancelled = true;
    if (task->kill) {
        kill_hasten(task->kill, grace);
    } else if (slate_enter(slate, PHASE_CANCELLED)) {
        /* It may be stuck in a file system, where only a signal reaches it. */
        crew_kill(task->worker);
    } else if (slate->phase == PHASE_LAUNCHED && !slate_has_exit(slate)) {
        task->killed = true;
        start_kill(task, grace);
    }
}

void task_signal(struct task *task, int signal)
{
    const struct worker_state *state = task->worker ? crew_state(task->worker) : NULL;

    if (!state || state->slate->phase != PHASE_LAUNCHED || slate_has_exit(state->slate))
        return;
    killer_signal(crew_killer(task->crew), &state->tree, state->dead ? state->slate->command : 0,
                  signal);
    /* One round can miss a process that is being forked. */
    if (signal == SIGKILL && task->kill)
        kill_hasten(task->kill, 0);
    else if (signal == SIGKILL)
        start_kill(task, 0);
}
