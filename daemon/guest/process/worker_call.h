/* One order, seen through to a true outcome whatever becomes of the worker that carries it out. */
#pragma once

#include "daemon/guest/process/worker_pool.h"

/*
 * `result` is the worker's reply or a failure, and may be taken. If a command was started, it also
 * has (EXIT_CODE | SIGNAL | ERRNO) [KILLED] CPU MEMORY. The task is gone once this runs.
 */
typedef void task_done_fn(void *context, struct buffer *result);

/* Takes what `order` holds. `done` is called exactly once, from the loop. */
struct task *task_start(struct loop *loop, struct crew *crew, struct order *order,
                        task_done_fn *done, void *context);

/* What may happen before `done`. Both get the task's context. */
struct task_listener {
    loop_fn *started; /* the worker has reported that the program is running; maybe repeatedly */
    loop_fn *claimed; /* the same for a claim */
};

void task_listen(struct task *task, const struct task_listener *listener);

/* The claim that waits for task_grant(), or NULL. */
const struct claim *task_claim(const struct task *task);
void task_grant(struct task *task, uint64_t size);

/*
 * Stops the work if it still can be: `done` follows once a command's processes are all gone, or a
 * file is as it was. A command that has exited is left alone, with all that it left running.
 */
void task_cancel(struct task *task, uint64_t grace);

/* Sends `signal` to every process of a command that is running. */
void task_signal(struct task *task, int signal);
