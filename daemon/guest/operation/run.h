/*
 * The steps that foreground and background requests share: look up the user, wait for the session
 * if there is one, call a worker, and check the disk limit.
 */
#pragma once

#include "daemon/guest/operation/operation.h"
#include "daemon/guest/process/leftover.h"

struct run_listener {
    /* As for a worker call; a command's also has ELAPSED and LIMITS. The run is gone by now. */
    void (*done)(void *context, struct buffer *result);
    void (*left)(void *context, struct leftover *leftover); /* as for a worker call */
    /*
     * NULL, or called once the program is running. Such a command runs in the background: it starts
     * from its session's state, but neither holds the session nor changes it.
     */
    loop_fn *started;
};

/* Takes what both requests hold. `done` is called exactly once, from the loop. */
struct run *run_start(struct guest *guest, struct worker_request *worker_request,
                      struct buffer *request, const struct run_listener *listener, void *context);

/* See worker_call_cancel(). */
void run_cancel(struct run *run, uint64_t grace);

/* NULL except from when the command is handed to a worker until it has ended. */
struct worker_call *run_worker_call(const struct run *run);
