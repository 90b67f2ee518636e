/* Keeps the end of what comes through a pipe, for whoever may ask later. */
#pragma once

#include "daemon/guest/io/terminal.h"

struct backlog_options {
    size_t *budget; /* its memory is taken from here at the first byte, as an output's tail is */
    const struct terminal *terminal; /* to read in place of a pipe, or NULL */
    loop_fn *grown;
    void *context;
};

/* The caller owns the pipe's write end, `*far_end`. NULL, with errno, on failure. */
struct backlog *backlog_new(struct loop *loop, const struct backlog_options *options, int *far_end);
void backlog_free(struct backlog *backlog); /* accepts NULL */

/* Takes what is in the pipe now, and discards whatever is written later. Accepts NULL. */
void backlog_end(struct backlog *backlog);

/* Offsets count from the first byte ever written. What is kept lies between these two. */
uint64_t backlog_first(const struct backlog *backlog);
uint64_t backlog_total(const struct backlog *backlog);

/* The bytes must be among those kept. */
void backlog_copy(const struct backlog *backlog, uint64_t offset, uint8_t *into, size_t size);
