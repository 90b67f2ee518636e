/* Lines and raw bytes over a socket or a WebSocket, in both directions, without ever blocking. */
#pragma once

#include "client/lib/queue.h"
#include "client/lib/sandboxd.h"
#include "client/lib/websocket.h"

#pragma GCC visibility push(hidden)

/* A new one is all zeros but for the first two. It owns `websocket`, or without one, `fd`. */
struct sandboxd_transport {
    int fd;
    struct sandboxd_websocket *websocket;
    struct sandboxd_queue outgoing; /* the owner appends whole lines */
    struct sandboxd_queue incoming;
    size_t scanned; /* bytes at the front of `incoming` that hold no newline */
    int send_errno;
};

/* Sends what the socket takes. A failure is reported by sandboxd_transport_receive(). */
void sandboxd_transport_send(struct sandboxd_transport *transport);

/* The same with `data` behind the queue, which gets what is left. False without memory. */
bool sandboxd_transport_send_with(struct sandboxd_transport *transport, const char *data,
                                  size_t size);

bool sandboxd_transport_has_unsent(const struct sandboxd_transport *transport);

/* Reads once, so that a flood cannot keep the caller from its other work. */
struct sandboxd_error *sandboxd_transport_receive(struct sandboxd_transport *transport);

/* Takes the next whole line, without its newline, or gives NULL. Valid until the next receive. */
const char *sandboxd_transport_next_line(struct sandboxd_transport *transport, size_t *size);

/* Likewise takes up to `*size` bytes, as many as have come, and sets it to their count. */
const char *sandboxd_transport_next_bytes(struct sandboxd_transport *transport, size_t *size);

/* Ends the connection, but keeps the descriptor, which a caller's loop may still be polling. */
void sandboxd_transport_hang_up(struct sandboxd_transport *transport);

void sandboxd_transport_close(struct sandboxd_transport *transport);

#pragma GCC visibility pop
