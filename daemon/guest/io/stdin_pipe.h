/* PID 1's end of a command's input: a pipe, or a terminal. */
#pragma once

#include "daemon/guest/io/terminal.h"

/*
 * `terminal` is NULL for a pipe, and must last until this is closed. `ready` is called when there
 * may be room again. The caller owns `*far_end`. NULL, with errno, on failure.
 */
struct stdin_pipe *stdin_pipe_new(struct loop *loop, struct terminal *terminal, loop_fn *ready,
                                  void *context, int *far_end);
void stdin_pipe_free(struct stdin_pipe *pipe); /* accepts NULL */

/* Returns how much went in. The pipe closes itself when it finds that nobody can read. */
size_t stdin_pipe_write(struct stdin_pipe *pipe, struct bytes data);
bool stdin_pipe_is_open(const struct stdin_pipe *pipe);

void stdin_pipe_end(struct stdin_pipe *pipe);   /* closes it, and tells the reader so */
void stdin_pipe_close(struct stdin_pipe *pipe); /* for when the reader has gone */
