/* A background process's input, and the requests that wait in line to write to it. */
#pragma once

#include "daemon/guest/io/stream.h"
#include "daemon/guest/io/terminal.h"

/* See inlet_new(). */
struct feeder *feeder_new(struct loop *loop, struct terminal *terminal, int *far_end);

/* Fails the requests that still wait. Accepts NULL. */
void feeder_free(struct feeder *feeder);

/*
 * Queues the process's first input. It takes the memory of `data`, which the caller has charged to
 * `budget`, and gives that back once it is written.
 */
void feeder_preload(struct feeder *feeder, struct buffer *data, size_t *budget, bool then_close);

/* OPERATION_FEED. Owns `stream` until it finishes it. A NULL feeder is a closed input. */
void feeder_serve(struct feeder *feeder, struct stream *stream, bool then_close);
