/*
 * Kills a command's process tree on a timeout or a cancel: SIGTERM and SIGCONT to each process,
 * then SIGKILL after a grace period until none is left. It never forks; one /proc scan serves all.
 */
#pragma once

#include <sys/types.h>

#include "daemon/guest/base/loop.h"

/*
 * A command's processes are the descendants of its worker, a subreaper. If the worker is killed
 * they are reparented to PID 1, which tells them from other orphans by the worker's tag (see
 * procfs.h) or, if they have dropped it, by their start time.
 */
struct process_tree {
    pid_t worker;
    uint32_t tag;
    uint64_t started; /* on procfs_now()'s clock */
};

/* Tells PID 1's own children from orphans. */
typedef bool tree_killer_is_worker_fn(void *context, pid_t pid);

/* Lives as long as the guest. */
struct tree_killer *tree_killer_new(struct loop *loop, tree_killer_is_worker_fn *is_worker,
                                    void *context);

/* Whether there is any process but the guest's own. The second also sends each one SIGKILL. */
bool tree_killer_finds_any(struct tree_killer *killer);
bool tree_killer_kill_all(struct tree_killer *killer);

/* While it is held, kills send no signal, and their grace periods stand still. */
void tree_killer_hold(struct tree_killer *killer, bool held);

#define TREE_NO_COMMAND ((pid_t)-1)

/*
 * Sends each member one signal, and says whether there was any. `orphan` is 0 while the worker
 * lives, and else the command, or TREE_NO_COMMAND once that has been reaped.
 */
bool tree_killer_signal(struct tree_killer *killer, const struct process_tree *tree, pid_t orphan,
                        int signal);

/*
 * The caller frees the kill once the tree is gone. A live worker knows that best, and says so
 * itself; `gone` is called only after tree_kill_set_orphaned().
 */
struct tree_kill *tree_kill_start(struct tree_killer *killer, const struct process_tree *tree,
                                  uint64_t grace, loop_fn *gone, void *context);
void tree_kill_free(struct tree_kill *kill); /* accepts NULL */

/* Shortens the grace, to run from now. */
void tree_kill_shorten_grace(struct tree_kill *kill, uint64_t grace);

/* The worker is dead. `command` is the command's own pid until it is reaped, and then 0. */
void tree_kill_set_orphaned(struct tree_kill *kill, pid_t command);
