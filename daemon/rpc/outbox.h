/* A connection's output queue: the lines that its client has not read yet. */
#pragma once

#include <event2/buffer.h>

#include "daemon/rpc/quota.h"

struct outbox;

enum outbox_line {
    OUTBOX_ANSWER,
    OUTBOX_OUTPUT,
};

/* `wake` runs for each new line, and must only arrange for a later outbox_send(). */
struct outbox *outbox_new(struct quota *quota, void (*wake)(void *owner), void *owner);
void outbox_free(struct outbox *outbox);

/* Append the text of one line to the buffer, and then end it. */
struct evbuffer *outbox_buffer(struct outbox *outbox);
void outbox_end_line(struct outbox *outbox, enum outbox_line line);

/* Writes what `fd` takes without waiting. False if it never will. */
bool outbox_send(struct outbox *outbox, int fd);
void outbox_discard(struct outbox *outbox);

size_t outbox_size(const struct outbox *outbox);

/* No less than the bytes of answers that wait, and 0 if only streamed output does. */
size_t outbox_answers_size(const struct outbox *outbox);
