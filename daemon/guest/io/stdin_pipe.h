/* PID 1's end of a command's input: a pipe, or a terminal. */
#pragma once

#include "daemon/guest/io/terminal.h"

/*
 * `terminal` is NULL for a pipe, and must last until the inlet is closed. `ready` is called when
 * there may be room again. The caller owns `*far_end`. NULL, with errno, on failure.
 */
struct inlet *inlet_new(struct loop *loop, struct terminal *terminal, loop_fn *ready, void *context,
                        int *far_end);
void inlet_free(struct inlet *inlet); /* accepts NULL */

/* Returns how much went in. The inlet closes itself when it finds that nobody can read. */
size_t inlet_write(struct inlet *inlet, struct bytes data);
bool inlet_is_open(const struct inlet *inlet);

void inlet_end(struct inlet *inlet);   /* closes it, and tells the reader so */
void inlet_close(struct inlet *inlet); /* for when the reader has gone */
