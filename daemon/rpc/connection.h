/* One client's socket: when it is read, written and closed. */
#pragma once

#include "daemon/rpc/hangups.h"
#include "daemon/rpc/quota.h"
#include "daemon/rpc/server.h"

struct connection;

/* All is borrowed, and outlives the connection. */
struct connection_options {
    struct event_base *base;
    const struct server_options *server;
    struct hangups *hangups;
    struct quota *quota;
    const struct caller *caller;
    uint64_t id;
    /* It is over, and its owner must free it. Runs from the loop, never from inside a call. */
    void (*finished)(void *owner);
    /* It has lost its rights, and has sent what it could to say so. Runs once, from the loop. */
    void (*lost_rights)(void *owner);
    void *owner;
};

/* Takes `fd`, which does not block. */
struct connection *connection_new(int fd, const struct connection_options *options);

/* Sends what can be sent without waiting, ends its calls, and closes the socket. */
void connection_free(struct connection *connection);

void connection_cancel_calls(struct connection *connection);

/* Whether it has a call in flight, or bytes to send. */
bool connection_is_busy(const struct connection *connection);

/* Whether one of its calls has used call_watch_connection(). */
bool connection_is_watched(const struct connection *connection);

/* Whether it was a gateway that went away, and not the client behind it. */
bool connection_has_lost_relay(const struct connection *connection);
