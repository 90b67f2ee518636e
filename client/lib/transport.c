#include "client/lib/transport.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/lib/error.h"

#define READ_SIZE ((size_t)256 << 10)

/* Above the longest answer: two streams of 16 MiB, with every byte escaped as six. */
#define MAX_LINE_SIZE ((size_t)512 << 20)

bool sandboxd_transport_send_with(struct sandboxd_transport *transport, const char *data,
                                  size_t size)
{
    struct sandboxd_queue *queue = &transport->outgoing;
    if (transport->websocket) {
        sandboxd_websocket_send(transport->websocket, queue, data, size);
        return true;
    }
    size_t queued = sandboxd_queue_size(queue);
    ssize_t sent = 0;
    if (queued + size > 0 && !transport->send_errno) {
        struct iovec pieces[] = {{queued > 0 ? queue->data + queue->start : NULL, queued},
                                 {(char *)data, size}};
        sent = sendmsg(transport->fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2},
                       MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        transport->send_errno = errno;

    size_t taken = sent > 0 ? (size_t)sent : 0;
    size_t of_data = taken > queued ? taken - queued : 0;
    queue->start += taken - of_data;
    return of_data == size || sandboxd_queue_append(queue, data + of_data, size - of_data);
}

void sandboxd_transport_send(struct sandboxd_transport *transport)
{
    sandboxd_transport_send_with(transport, NULL, 0);
}

bool sandboxd_transport_has_unsent(const struct sandboxd_transport *transport)
{
    return transport->websocket ? sandboxd_websocket_has_unsent(transport->websocket)
                                : sandboxd_queue_size(&transport->outgoing) > 0;
}

static struct sandboxd_error *lost(int cause)
{
    if (cause == ECONNRESET || cause == EPIPE)
        return sandboxd_error_new("connection_lost",
                                  "the daemon closed the connection: see its log for the reason");
    return sandboxd_error_new("connection_lost", "the connection to the daemon failed: %s",
                              strerror(cause));
}

struct sandboxd_error *sandboxd_transport_receive(struct sandboxd_transport *transport)
{
    if (transport->scanned > MAX_LINE_SIZE)
        return sandboxd_error_new("protocol_error", "the peer sent a line of over %zu bytes",
                                  MAX_LINE_SIZE);
    if (transport->websocket)
        return sandboxd_websocket_receive(transport->websocket, &transport->incoming);
    char *room = sandboxd_queue_reserve(&transport->incoming, READ_SIZE);
    if (!room)
        return sandboxd_error_no_memory();

    ssize_t received = recv(transport->fd, room, READ_SIZE, MSG_DONTWAIT);
    if (received > 0) {
        transport->incoming.end += (size_t)received;
        return NULL;
    }
    if (received == 0)
        return lost(EPIPE);
    if (errno != EAGAIN && errno != EINTR)
        return lost(errno);
    /* Only now, because a daemon that refuses a connection says why before it closes. */
    return transport->send_errno ? lost(transport->send_errno) : NULL;
}

const char *sandboxd_transport_next_line(struct sandboxd_transport *transport, size_t *size)
{
    struct sandboxd_queue *queue = &transport->incoming;
    size_t available = sandboxd_queue_size(queue);
    if (available == transport->scanned)
        return NULL;

    const char *line = queue->data + queue->start;
    const char *newline = memchr(line + transport->scanned, '\n', available - transport->scanned);
    transport->scanned = newline ? 0 : available;
    if (!newline)
        return NULL;
    *size = (size_t)(newline - line);
    queue->start += *size + 1;
    return line;
}

const char *sandboxd_transport_next_bytes(struct sandboxd_transport *transport, size_t *size)
{
    struct sandboxd_queue *queue = &transport->incoming;
    size_t available = sandboxd_queue_size(queue);
    if (available == 0)
        return NULL;

    const char *bytes = queue->data + queue->start;
    *size = *size < available ? *size : available;
    queue->start += *size;
    return bytes;
}

void sandboxd_transport_hang_up(struct sandboxd_transport *transport)
{
    shutdown(transport->fd, SHUT_RDWR);
    sandboxd_queue_clear(&transport->outgoing);
}

void sandboxd_transport_close(struct sandboxd_transport *transport)
{
    if (transport->websocket)
        sandboxd_websocket_free(transport->websocket);
    else
        close(transport->fd);
    sandboxd_queue_clear(&transport->outgoing);
    sandboxd_queue_clear(&transport->incoming);
}
