/* A connection's output queue: the lines that its client has not read yet. */
#pragma once

#include <event2/buffer.h>

#include "daemon/rpc/message/method.h"
#include "daemon/rpc/quota.h"
#include "protocol/buffer.h"

struct outbox;

/* So that a client never has to hold much for one notification. */
#define OUTBOX_MAX_OUTPUT ((size_t)256 << 10)

/* Whose output it is, and in what form. */
struct outbox_source {
    const char *id;
    const char *stream; /* static */
    enum encoding encoding;
};

/* `wake` runs for each new line, and must only arrange for a later outbox_send(). */
struct outbox *outbox_new(struct quota *quota, void (*wake)(void *owner), void *owner);
void outbox_free(struct outbox *outbox);

/* Append the text of one answer or notification to the buffer, and then end it. */
struct evbuffer *outbox_buffer(struct outbox *outbox);
void outbox_end_answer(struct outbox *outbox);
void outbox_end_notification(struct outbox *outbox);

/*
 * Adds up to OUTBOX_MAX_OUTPUT bytes of streamed output: whole characters, if they are text. They
 * join the last notification, if that is from the same source and has not begun to leave.
 */
void outbox_add_output(struct outbox *outbox, const struct outbox_source *source,
                       struct bytes bytes);

/* Writes what `fd` takes without waiting. False if it never will. */
bool outbox_send(struct outbox *outbox, int fd);
void outbox_discard(struct outbox *outbox);

size_t outbox_size(const struct outbox *outbox);

/* No less than the bytes of answers that wait, and 0 if only streamed output does. */
size_t outbox_answers_size(const struct outbox *outbox);
