/* A background process's input, and the requests that wait in line to write to it. */
#pragma once

#include "daemon/guest/io/stream.h"
#include "daemon/guest/io/terminal.h"

/* See stdin_pipe_new(). */
struct stdin_queue *stdin_queue_new(struct loop *loop, struct terminal *terminal, int *far_end);

/* Fails the requests that still wait. Accepts NULL. */
void stdin_queue_free(struct stdin_queue *queue);

/*
 * Queues the process's first input. It takes the memory of `data`, which the caller has charged to
 * `budget`, and gives that back once it is written.
 */
void stdin_queue_preload(struct stdin_queue *queue, struct buffer *data, size_t *budget,
                         bool then_close);

/* OPERATION_FEED. Owns `stream` until it finishes it. A NULL queue is a closed input. */
void stdin_queue_serve(struct stdin_queue *queue, struct stream *stream, bool then_close);
