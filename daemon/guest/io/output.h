/* Copies a command's output from a pipe to a stream: all of it, or only its head and its tail. */
#pragma once

#include "daemon/guest/io/pipe.h"
#include "daemon/guest/io/stream.h"

#define OUTPUT_UNLIMITED UINT64_MAX

struct output_options {
    enum frame_type type;
    uint64_t limit;
    /* Memory left for all outputs' tails. Without enough, a tail is shorter than asked. */
    size_t *tail_budget;
    const struct terminal *terminal; /* to read in place of a pipe, or NULL */
};

/* The caller owns the pipe's write end, `*far_end`. NULL, with errno, on failure. */
struct output *output_new(struct loop *loop, struct stream *stream,
                          const struct output_options *options, int *far_end);

/* The same for a pipe that exists, which it takes. One that cannot be watched is closed. */
struct output *output_adopt(struct loop *loop, struct stream *stream,
                            const struct output_options *options, struct pipe_end pipe);

/* Whatever is written later is discarded. Accepts NULL. */
void output_free(struct output *output);

/* Once all is sent: gives up the pipe, for what is written later. Accepts NULL. */
struct pipe_end output_take_pipe(struct output *output);

/* What is in the pipe now is the last that counts. */
void output_end(struct output *output);

/* Call it when the stream advances. True once the output has ended and all of it is sent. */
bool output_pump(struct output *output);

/* All that was written, whether it was sent or not. */
uint64_t output_total(const struct output *output);
