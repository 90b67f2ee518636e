/* The raw bytes that follow an `input` line. Its call starts once they have all come. */
#pragma once

#include <event2/buffer.h>
#include <sys/types.h>

#include "daemon/rpc/quota.h"
#include "protocol/buffer.h"

struct payload;

/* Expects `size` bytes, and charges those that it holds to `quota`. */
struct payload *payload_new(struct quota *quota, size_t size);
void payload_free(struct payload *payload);

/* How many are still to come. 0 for NULL. */
size_t payload_missing(const struct payload *payload);

/* No more than are missing. */
void payload_add(struct payload *payload, struct bytes bytes);

/* Reads some of those that are missing into their place. Returns what recv() does. */
ssize_t payload_receive(struct payload *payload, int fd);

/* No more will come. */
void payload_cut(struct payload *payload);

/* Why the bytes were not kept, or NULL. It gives that only once. */
struct error *payload_take_error(struct payload *payload) MUST_USE;

/* Moves the bytes to the end of `out`. */
void payload_move(struct payload *payload, struct evbuffer *out);
