/*
 * One request, carried out by a worker as some user, whoever is at the other end of its pipes. It
 * waits for the user's account, then for its turn in a session, then for its task, then for the
 * disk watch's verdict.
 */
#pragma once

#include "daemon/guest/operation/operation.h"

struct run_listener {
    /* As a task's; that of a command also has ELAPSED and LIMITS. The run is gone by now. */
    void (*done)(void *context, struct buffer *result);
    /* If not NULL, it is called once a command's program is running. Such a command runs in the
     * background: it starts from its session's state, but neither holds the session nor changes it.
     */
    loop_fn *started;
};

/* Takes what `order` and `request` hold. `done` is called exactly once, from the loop. */
struct run *run_start(struct guest *guest, struct order *order, struct buffer *request,
                      const struct run_listener *listener, void *context);

/* See task_cancel(). */
void run_cancel(struct run *run, uint64_t grace);

/* The task, from when the command is handed to a worker until it has ended; else NULL. */
struct task *run_task(const struct run *run);
