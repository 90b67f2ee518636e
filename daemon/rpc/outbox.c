#include "daemon/rpc/outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>

#define MAX_PIECES_PER_SEND 128

struct outbox {
    struct quota *quota;
    void (*wake)(void *owner);
    void *owner;
    struct evbuffer *buffer;
    size_t size; /* of the lines that have been ended, as charged to the quota */
    size_t answers_size;
    size_t answers_end; /* where the last answer ends */
};

struct outbox *outbox_new(struct quota *quota, void (*wake)(void *owner), void *owner)
{
    struct outbox *outbox = xmalloc(sizeof(*outbox));

    *outbox = (struct outbox){quota, wake, owner, xcheck(evbuffer_new())};
    return outbox;
}

void outbox_free(struct outbox *outbox)
{
    if (!outbox)
        return;
    outbox_discard(outbox);
    evbuffer_free(outbox->buffer);
    free(outbox);
}

struct evbuffer *outbox_buffer(struct outbox *outbox)
{
    return outbox->buffer;
}

void outbox_end_line(struct outbox *outbox, enum outbox_line line)
{
    size_t before = outbox->size;

    evbuffer_add(outbox->buffer, "\n", 1);
    quota_charge(outbox->quota, &outbox->size, evbuffer_get_length(outbox->buffer));
    if (line == OUTBOX_ANSWER) {
        outbox->answers_size += outbox->size - before;
        outbox->answers_end = outbox->size;
    }
    outbox->wake(outbox->owner);
}

static void drop_front(struct outbox *outbox, size_t size)
{
    evbuffer_drain(outbox->buffer, size);
    quota_charge(outbox->quota, &outbox->size, outbox->size - size);
    outbox->answers_end -= MIN(outbox->answers_end, size);
    outbox->answers_size = MIN(outbox->answers_size, outbox->answers_end);
}

/* evbuffer_write() would raise SIGPIPE. */
bool outbox_send(struct outbox *outbox, int fd)
{
    struct iovec pieces[MAX_PIECES_PER_SEND];

    if (outbox->size == 0)
        return true;

    int count = evbuffer_peek(outbox->buffer, -1, NULL, pieces, MAX_PIECES_PER_SEND);
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = MIN(count, MAX_PIECES_PER_SEND)};
    ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);

    if (sent < 0)
        return errno == EAGAIN || errno == EINTR;
    drop_front(outbox, (size_t)sent);
    return true;
}

void outbox_discard(struct outbox *outbox)
{
    drop_front(outbox, outbox->size);
}

size_t outbox_size(const struct outbox *outbox)
{
    return outbox->size;
}

size_t outbox_answers_size(const struct outbox *outbox)
{
    return outbox->answers_size;
}
