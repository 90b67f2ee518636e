/* Keeps the end of what comes through a pipe, for whoever may ask later. */
#pragma once

#include "daemon/guest/loop.h"

/*
 * Its memory is taken from `budget` at the first byte, as an output's tail is. The caller owns the
 * pipe's write end, `*far_end`. NULL, with errno, on failure.
 */
struct backlog *backlog_new(struct loop *loop, size_t *budget, int *far_end);
void backlog_free(struct backlog *backlog); /* accepts NULL */

/* Takes what is in the pipe now, and discards whatever is written later. Accepts NULL. */
void backlog_end(struct backlog *backlog);
