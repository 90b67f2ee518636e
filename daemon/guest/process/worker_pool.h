/*
 * The pool of worker processes. It starts them, keeps a few idle, keeps those whose command left
 * processes running, resumes any that is stopped, and reaps all of PID 1's children.
 */
#pragma once

#include "daemon/guest/ipc/worker_request.h"
#include "daemon/guest/ipc/worker_shared.h"
#include "daemon/guest/process/tree_killer.h"
#include "daemon/guest/system/cgroup.h"

/* What is known of a worker since it was given its request. */
struct worker_state {
    struct worker_shared *shared;
    struct process_tree tree;
    unsigned reports; /* enum report, or-ed */
    struct buffer reply;
    bool dead; /* from now on PID 1 itself records the command's exit in `shared` */
};

/* Lives as long as the guest. */
struct worker_pool *worker_pool_new(struct loop *loop, const struct cgroup *cgroup);
struct tree_killer *worker_pool_killer(const struct worker_pool *pool);

/* Whether any work is under way, or any process that a command left behind is alive. */
bool worker_pool_has_commands(const struct worker_pool *pool);

/* Whether a worker has a request that it has not yet begun, which may be to start a command. */
bool worker_pool_is_starting(const struct worker_pool *pool);
bool worker_pool_has_pid(struct worker_pool *pool, pid_t pid);

/* Ends the idle workers, which were started with rights that PID 1 is giving up. */
void worker_pool_stop_idle(struct worker_pool *pool);

/*
 * Gives `request` to a worker, and calls `changed` whenever its state does, until worker_release().
 * NULL, with errno, if there is none to be had.
 */
struct worker *worker_pool_submit(struct worker_pool *pool, const struct worker_request *request,
                                  loop_fn *changed, void *context);
void worker_release(struct worker *worker);
void worker_hand_over(struct worker *worker, loop_fn *changed, void *context); /* to a new owner */

const struct worker_state *worker_state(const struct worker *worker);
void worker_grant(struct worker *worker, uint64_t size); /* answers REPORT_NEEDS_SPACE */
void worker_kill(struct worker *worker);
