/* Starts a command's first process, and reaps it and whatever it leaves behind. */
#pragma once

#include "daemon/guest/ipc/work.h"

/* A shell can name only these descriptors. A worker keeps its own above them. */
#define LAUNCH_FD_COUNT 10

struct launch {
    const char *program; /* without a slash, it is looked for on PATH in `variables` */
    char *const *arguments;
    char *const *variables;
    int fds[LAUNCH_FD_COUNT]; /* what to put at each number; 0 leaves the default */
};

/*
 * Starts the process, in its own session and at the lowest priority, with /dev/null as the default
 * for its standard streams. False, with a failure in the reply, if there is no process. If there is
 * one but its program could not run, `start_error` says why. A request's terminal becomes the
 * session's controlling terminal.
 */
bool launch_start(struct work *work, const struct launch *launch);

/* Waits until that process has exited. */
void launch_wait(struct worker_shared *shared);

/* Does both, and saves the wake-up between them. */
bool launch_run(struct work *work, const struct launch *launch);

/* Starts it in the workdir, or in / if the user cannot enter that, and waits for it. */
bool launch_in_workdir(struct work *work, const struct launch *launch);

bool launch_reap_ended(struct worker_shared *shared); /* true if no child is left */
void launch_reap_all(struct worker_shared *shared);

/* Becomes `program`, as execvp() does but with no shell to fall back on, or returns errno. */
int launch_replace(const char *program, char *const *arguments, char *const *variables);
