/*
 * One Python process that runs interpreter.py, and the socket and the pipes that lead to it. It
 * belongs to the guest, and so outlives the channel.
 */
#pragma once

#include "daemon/guest/io/output.h"
#include "daemon/guest/operation/operation.h"

#define INTERPRETER_OUTPUTS 2

/*
 * `request` has its [USER] [CWD] VARIABLE*. `changed` is called, from the loop, when its socket
 * may be ready, and when it has ended.
 */
struct interpreter *interpreter_start(struct guest *guest, struct bytes request, loop_fn *changed,
                                      void *context);

/* Kills it and all that it has started, and then finishes `waiter`. Each may be NULL. */
void interpreter_free(struct interpreter *interpreter, struct stream *waiter);

/* As an exec's result once it has ended, and until then empty. */
struct bytes interpreter_ending(const struct interpreter *interpreter);

int interpreter_socket(const struct interpreter *interpreter); /* it does not block */

/* While nobody has a pipe, what is written to it is discarded. */
struct pipe_end interpreter_lend_pipe(struct interpreter *interpreter, size_t index);
void interpreter_return_pipe(struct interpreter *interpreter, size_t index, struct pipe_end end);

/* SIGINT to its process group, as Ctrl-C would. */
void interpreter_interrupt(struct interpreter *interpreter);
void interpreter_kill(struct interpreter *interpreter);
