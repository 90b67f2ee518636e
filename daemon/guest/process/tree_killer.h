/*
 * Ends trees of processes: SIGTERM and SIGCONT to each member, and after a grace SIGKILL, again and
 * again until none is left. It starts no process, and one walk of /proc serves every tree.
 */
#pragma once

#include <sys/types.h>

#include "daemon/guest/base/loop.h"

/*
 * A command's processes are the descendants of its worker, a subreaper. If the worker is killed
 * they fall to PID 1, and are told from other such strays by the worker's tag, or, if they have
 * shed it, by their age.
 */
struct tree {
    pid_t worker;
    uint32_t tag;
    uint64_t started; /* on procfs_now()'s clock */
};

/* Tells PID 1's own children from strays. */
typedef bool killer_is_worker_fn(void *context, pid_t pid);

/* Lives as long as the guest. */
struct killer *killer_new(struct loop *loop, killer_is_worker_fn *is_worker, void *context);

/* Whether there is any process but the guest's own. The second also sends each one SIGKILL. */
bool killer_finds_any(struct killer *killer);
bool killer_kill_all(struct killer *killer);

/* Sends each member one signal. `orphan` is 0 while the worker lives, and else the command. */
void killer_signal(struct killer *killer, const struct tree *tree, pid_t orphan, int signal);

/*
 * The caller frees the kill once the tree is gone. A live worker knows that best, and says so
 * itself; `gone` is called only after kill_orphan().
 */
struct kill *kill_start(struct killer *killer, const struct tree *tree, uint64_t grace,
                        loop_fn *gone, void *context);
void kill_free(struct kill *kill); /* accepts NULL */

/* Shortens the grace, to run from now. */
void kill_hasten(struct kill *kill, uint64_t grace);

/* The worker is dead. `command` is the command's own pid until it is reaped, and then 0. */
void kill_orphan(struct kill *kill, pid_t command);
