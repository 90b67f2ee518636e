#include "daemon/net/byte_stream.h"

#include <ctype.h>
#include <errno.h>
#include <event2/buffer.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "daemon/net/demux.h"
#include "protocol/memory.h"

/* Reads land on the stack, so that a link has no buffer of its own. */
#define READ_SIZE ((size_t)256 << 10)
#define MAX_WRITE_PIECES 64
#define MAX_DIAGNOSTICS 1024

struct byte_stream {
    int fd;
    int write_fd;  /* `fd` again, for a socket */
    int errors_fd; /* -1 for a socket */
    enum byte_stream_framing framing;
    struct demux demux;
    struct event *readable;
    struct event *writable;
    struct evbuffer *unsent;
    struct buffer early;
    struct buffer diagnostics;
    const struct byte_stream_handler *handler;
    void *context;
    bool broken;     /* nothing more can be written */
    bool delivering; /* a handler is running, so byte_stream_free() leaves the memory to
                        on_readable() */
    bool freed;
};

static bool would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

static void keep_diagnostics(struct byte_stream *link, struct bytes text)
{
    struct buffer *kept = &link->diagnostics;

    if (text.size > MAX_DIAGNOSTICS)
        bytes_take(&text, text.size - MAX_DIAGNOSTICS);
    if (kept->size + text.size > MAX_DIAGNOSTICS) {
        size_t excess = kept->size + text.size - MAX_DIAGNOSTICS;

        kept->size -= excess;
        memmove(kept->data, kept->data + excess, kept->size);
    }
    buffer_append(kept, text.data, text.size);
}

static const char *diagnostics_as_string(struct buffer *kept)
{
    for (size_t i = 0; i < kept->size; i++) {
        if (kept->data[i] == '\0')
            kept->data[i] = ' ';
    }
    while (kept->size > 0 && isspace(kept->data[kept->size - 1]))
        kept->size--;
    *buffer_reserve(kept, 1) = '\0';
    return (const char *)kept->data;
}

static void stop_writing(struct byte_stream *link)
{
    link->broken = true;
    event_del(link->writable);
    evbuffer_drain(link->unsent, evbuffer_get_length(link->unsent));
}

/* Returns false if the stream makes no sense. */
static bool deliver(struct byte_stream *link, struct bytes input)
{
    if (link->framing == BYTE_STREAM_RAW) {
        link->handler->received(link->context, input);
        return true;
    }
    while (!link->freed && input.size > 0) {
        struct bytes piece;
        enum demux_result result = demux_next(&link->demux, &input, &piece);

        if (result == DEMUX_INVALID)
            return false;
        if (result == DEMUX_STDOUT)
            link->handler->received(link->context, piece);
        else if (result == DEMUX_STDERR)
            keep_diagnostics(link, piece);
    }
    return true;
}

/* Returns false once the stream has ended. */
static bool receive(struct byte_stream *link)
{
    if (link->early.size > 0) {
        AUTO_BUFFER struct buffer early = TAKE_LEAVING(link->early, (struct buffer){0});

        return deliver(link, buffer_bytes(&early));
    }

    uint8_t data[READ_SIZE];
    ssize_t size = read(link->fd, data, sizeof(data));

    if (size < 0)
        return would_block() && !link->broken;
    return size > 0 && deliver(link, (struct bytes){data, (size_t)size});
}

static void read_errors(struct byte_stream *link)
{
    uint8_t data[MAX_DIAGNOSTICS];
    ssize_t size = link->errors_fd < 0 ? 0 : read(link->errors_fd, data, sizeof(data));

    if (size > 0)
        keep_diagnostics(link, (struct bytes){data, (size_t)size});
}

static void end(struct byte_stream *link)
{
    read_errors(link);
    stop_writing(link);
    event_del(link->readable);
    link->handler->closed(link->context, diagnostics_as_string(&link->diagnostics));
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct byte_stream *link = context;

    (void)fd, (void)what;
    link->delivering = true;
    bool open = receive(link);
    link->delivering = false;

    if (link->freed)
        free(link);
    else if (!open)
        end(link);
    else if (link->broken)
        event_active(link->readable, EV_READ, 0);
}

/* Returns how much was sent. After a failure, what has arrived is still read: it may say why. */
static size_t send_pieces(struct byte_stream *link, struct iovec *pieces, size_t count)
{
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};
    ssize_t sent = link->write_fd == link->fd ? sendmsg(link->fd, &message, MSG_NOSIGNAL)
                                              : writev(link->write_fd, pieces, (int)count);

    if (sent >= 0)
        return (size_t)sent;
    if (!would_block()) {
        stop_writing(link);
        if (link->handler)
            event_active(link->readable, EV_READ, 0);
    }
    return 0;
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct byte_stream *link = context;
    struct iovec pieces[MAX_WRITE_PIECES];
    int count = evbuffer_peek(link->unsent, -1, NULL, pieces, MAX_WRITE_PIECES);

    (void)fd, (void)what;
    evbuffer_drain(link->unsent, send_pieces(link, pieces, (size_t)count));
    if (evbuffer_get_length(link->unsent) == 0)
        event_del(link->writable);
}

void byte_stream_write(struct byte_stream *link, struct bytes bytes)
{
    if (!link->broken && evbuffer_get_length(link->unsent) == 0)
        bytes_take(&bytes, send_pieces(link, &(struct iovec){(void *)bytes.data, bytes.size}, 1));
    if (link->broken || bytes.size == 0)
        return;
    if (evbuffer_add(link->unsent, bytes.data, bytes.size) < 0)
        xcheck(NULL);
    event_add(link->writable, NULL);
}

void byte_stream_start(struct byte_stream *link, const struct byte_stream_handler *handler,
                       void *context)
{
    link->handler = handler;
    link->context = context;
    event_add(link->readable, NULL);
    if (link->early.size > 0 || link->broken)
        event_active(link->readable, EV_READ, 0);
}

static struct byte_stream *make(struct event_base *base, int fd, int write_fd, int errors_fd)
{
    struct byte_stream *link = xmalloc(sizeof(*link));

    *link = (struct byte_stream){
        .fd = fd,
        .write_fd = write_fd,
        .errors_fd = errors_fd,
        .framing = BYTE_STREAM_RAW,
        .readable = xcheck(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, link)),
        .writable = xcheck(event_new(base, write_fd, EV_WRITE | EV_PERSIST, on_writable, link)),
        .unsent = xcheck(evbuffer_new()),
    };
    return link;
}

struct byte_stream *byte_stream_new(struct event_base *base, int fd,
                                    enum byte_stream_framing framing, struct bytes early)
{
    struct byte_stream *link = make(base, fd, fd, -1);

    link->framing = framing;
    buffer_append(&link->early, early.data, early.size);
    return link;
}

struct byte_stream *byte_stream_new_on_pipes(struct event_base *base, int input, int output,
                                             int errors)
{
    return make(base, output, input, errors);
}

void byte_stream_free(struct byte_stream *link)
{
    if (!link)
        return;
    event_free(link->readable);
    event_free(link->writable);
    evbuffer_free(link->unsent);
    buffer_clear(&link->early);
    buffer_clear(&link->diagnostics);
    if (link->write_fd != link->fd)
        close(link->write_fd);
    memory_close_at(&link->errors_fd);
    close(link->fd);
    link->freed = true;
    if (!link->delivering)
        free(link);
}
