/* One request to a worker. If the worker is killed, it retries, undoes, or reports the truth. */
#pragma once

#include "daemon/guest/process/leftover.h"

/*
 * `result` is the worker's reply or a failure, and may be taken. If a command was started, it also
 * has (EXIT_CODE | SIGNAL | ERRNO) [KILLED] CPU MEMORY. The call is gone once this runs.
 */
typedef void worker_call_done_fn(void *context, struct buffer *result);

/* Takes what `request` holds. `done` is called exactly once, from the loop. */
struct worker_call *worker_call_start(struct loop *loop, struct worker_pool *pool,
                                      struct worker_request *request, worker_call_done_fn *done,
                                      void *context);

/* What may happen before `done`. All get the call's context. */
struct worker_call_listener {
    loop_fn *started; /* the worker has reported that the program is running; maybe repeatedly */
    loop_fn *needs_space; /* it has asked for disk space; maybe repeatedly */
    /* A command with KEEP has exited and left processes running. This takes `leftover`. */
    void (*left)(void *context, struct leftover *leftover);
};

void worker_call_listen(struct worker_call *call, const struct worker_call_listener *listener);

/* The request for space that waits for worker_call_grant(), or NULL. */
const struct space_request *worker_call_space_request(const struct worker_call *call);
void worker_call_grant(struct worker_call *call, uint64_t size);

/*
 * Stops the work if it still can be: `done` follows once a command's processes are all gone, or a
 * file is as it was. A command that has exited is left alone, with all that it left running.
 */
void worker_call_cancel(struct worker_call *call, uint64_t grace);
void worker_call_set_timeout(struct worker_call *call, uint64_t timeout); /* once; no grace */

/* The pid of a command that has started. */
pid_t worker_call_command(const struct worker_call *call);

/* Sends `signal` to every process of a command that is running. */
void worker_call_signal(struct worker_call *call, int signal);

/* Sends SIGINT to its first process's group alone. */
void worker_call_interrupt(struct worker_call *call);
