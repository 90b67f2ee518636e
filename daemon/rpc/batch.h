/*
 * Collects the answers to a JSON-RPC batch, and sends them as one array when the last reference is
 * released. A lone request is treated as a batch whose answer goes straight out.
 */
#pragma once

#include "daemon/rpc/outbox.h"

struct batch;

/* The caller is its first holder. */
struct batch *batch_new(struct outbox *outbox, struct quota *quota, bool is_array);
struct batch *batch_hold(struct batch *batch);
void batch_release(struct batch *batch);

/* The arguments are those of reply_result() and reply_error(). */
void batch_add_result(struct batch *batch, const char *id, const char *result,
                      struct evbuffer *fields);
void batch_add_error(struct batch *batch, const char *id, const struct error *error);

/* The bytes of the answers that wait for its last one. 0 for a lone request. */
size_t batch_size(const struct batch *batch);
