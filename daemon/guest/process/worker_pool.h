/*
 * PID 1's children. It starts workers, keeps some idle, lets those linger whose command left
 * processes behind, continues any that is stopped, and reaps workers and strays alike.
 */
#pragma once

#include "daemon/guest/ipc/worker_request.h"
#include "daemon/guest/ipc/worker_shared.h"
#include "daemon/guest/process/tree_killer.h"
#include "daemon/guest/system/cgroup.h"

/* What is known of a worker since it was hired. */
struct worker_state {
    struct slate *slate;
    struct tree tree;
    unsigned reports; /* enum report, or-ed */
    struct buffer reply;
    bool dead; /* from now on PID 1 itself puts the command's exit on the slate */
};

/* Lives as long as the guest. */
struct crew *crew_new(struct loop *loop, const struct cgroup *cgroup);
struct killer *crew_killer(const struct crew *crew);

/* Whether any work is under way, or any process that a command left behind is alive. */
bool crew_has_commands(const struct crew *crew);

/* Ends the idle workers, which were started with rights that PID 1 is giving up. */
void crew_dismiss_idle(struct crew *crew);

/*
 * Gives `order` to a worker, and calls `changed` whenever its state does, until crew_release().
 * NULL, with errno, if there is none to be had.
 */
struct worker *crew_hire(struct crew *crew, const struct order *order, loop_fn *changed,
                         void *context);
void crew_release(struct worker *worker);

const struct worker_state *crew_state(const struct worker *worker);
void crew_grant(struct worker *worker, uint64_t size); /* answers REPORT_CLAIM */
void crew_kill(struct worker *worker);
