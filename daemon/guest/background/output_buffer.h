/* Keeps the most recent output of a background process, to be read later. */
#pragma once

#include "daemon/guest/io/pipe.h"

struct output_buffer;

struct output_buffer_options {
    size_t *budget; /* its memory is taken from here at the first byte, as an output's tail is */
    loop_fn *grown;
    /* The offset from which nothing may be overwritten yet, or UINT64_MAX. */
    uint64_t (*needed)(void *context, const struct output_buffer *output);
    void *context;
};

/* Takes `pipe`. NULL, with errno, on failure. */
struct output_buffer *output_buffer_new(struct loop *loop,
                                        const struct output_buffer_options *options,
                                        struct pipe_end pipe);
void output_buffer_free(struct output_buffer *output); /* accepts NULL */

/* Reads on, if it had stopped for what was `needed`. Accepts NULL. */
void output_buffer_resume(struct output_buffer *output);

/* Takes what is in the pipe now, and gives the pipe up. Accepts NULL. */
struct pipe_end output_buffer_end(struct output_buffer *output);

/* Frees what one that has ended has kept. Accepts NULL. */
void output_buffer_forget(struct output_buffer *output);

/* Offsets count from the first byte ever written. What is kept lies between these two. */
uint64_t output_buffer_first(const struct output_buffer *output);
uint64_t output_buffer_total(const struct output_buffer *output);

/* The bytes must be among those kept. */
void output_buffer_copy(const struct output_buffer *output, uint64_t offset, uint8_t *into,
                        size_t size);
