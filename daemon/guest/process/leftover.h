/* The processes that a command left running when it exited, as with `server &`. */
#pragma once

#include "daemon/guest/process/worker_pool.h"

struct leftover;

/*
 * Takes the worker whose command has exited, and `request`, which started that. NULL, and nothing
 * is taken, if no process is left.
 */
struct leftover *leftover_new(struct loop *loop, struct worker_pool *pool, struct worker *worker,
                              struct buffer *request);
void leftover_free(struct leftover *leftover); /* accepts NULL; the processes go on */

/* The caller clears it. */
struct buffer leftover_take_request(struct leftover *leftover);

/* Calls `gone` once, from the loop, when no process is left. That must free the leftover. */
void leftover_watch(struct leftover *leftover, loop_fn *gone, void *context);

/* Adds the EXIT_CODE or SIGNAL of the last to end, or nothing if that is not known. */
void leftover_put_exit(const struct leftover *leftover, struct buffer *result);

void leftover_signal(struct leftover *leftover, int signal);
