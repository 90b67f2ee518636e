#include "daemon/rpc/outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "daemon/rpc/message/reply.h"

#define MAX_PIECES_PER_SEND 128

/* The last `output` notification, while it can still grow. */
struct open_output {
    char *id; /* NULL if there is none */
    const char *stream;
    enum encoding encoding;
    struct evbuffer *data;
    size_t size; /* before encoding */
};

struct outbox {
    struct quota *quota;
    void (*wake)(void *owner);
    void *owner;
    struct evbuffer *buffer;
    struct open_output output;
    size_t size; /* of that and of the lines that have been ended, as charged to the quota */
    size_t answers_size;
    size_t answers_end; /* where the last answer ends */
};

struct outbox *outbox_new(struct quota *quota, void (*wake)(void *owner), void *owner)
{
    struct outbox *outbox = xmalloc(sizeof(*outbox));

    *outbox = (struct outbox){
        quota, wake, owner, xcheck(evbuffer_new()), {.data = xcheck(evbuffer_new())}};
    return outbox;
}

void outbox_free(struct outbox *outbox)
{
    if (!outbox)
        return;
    outbox_discard(outbox);
    evbuffer_free(outbox->buffer);
    evbuffer_free(outbox->output.data);
    free(outbox);
}

static void charge(struct outbox *outbox)
{
    quota_charge(outbox->quota, &outbox->size,
                 evbuffer_get_length(outbox->buffer) + evbuffer_get_length(outbox->output.data));
}

static void end_output(struct outbox *outbox)
{
    struct open_output *output = &outbox->output;

    if (!output->id)
        return;
    reply_output(outbox->buffer, output->id, output->stream, output->encoding, output->data);
    free(TAKE(output->id));
    charge(outbox);
}

/* Base64 ends with its padding. */
static bool can_join(const struct open_output *output, const struct outbox_source *source,
                     size_t size)
{
    return output->id && output->stream == source->stream && output->encoding == source->encoding &&
           output->encoding != ENCODING_BASE64 && output->size + size <= OUTBOX_MAX_OUTPUT &&
           strcmp(output->id, source->id) == 0;
}

void outbox_add_output(struct outbox *outbox, const struct outbox_source *source,
                       struct bytes bytes)
{
    struct open_output *output = &outbox->output;

    if (bytes.size == 0)
        return;
    if (!can_join(output, source, bytes.size)) {
        end_output(outbox);
        *output = (struct open_output){xstrdup(source->id), source->stream, source->encoding,
                                       output->data};
    }
    reply_data(output->data, bytes, output->encoding);
    output->size += bytes.size;
    charge(outbox);
    outbox->wake(outbox->owner);
}

struct evbuffer *outbox_buffer(struct outbox *outbox)
{
    end_output(outbox);
    return outbox->buffer;
}

void outbox_end_notification(struct outbox *outbox)
{
    evbuffer_add(outbox->buffer, "\n", 1);
    charge(outbox);
    outbox->wake(outbox->owner);
}

void outbox_end_answer(struct outbox *outbox)
{
    size_t before = outbox->size;

    evbuffer_add(outbox->buffer, "\n", 1);
    charge(outbox);
    outbox->answers_size += outbox->size - before;
    outbox->answers_end = outbox->size;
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
    end_output(outbox);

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
    end_output(outbox);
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
