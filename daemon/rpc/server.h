/* The JSON-RPC server: it accepts connections, and owns them and their calls. */
#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <stdint.h>

#include "daemon/rpc/message/method.h"

struct server;

struct error;

struct call_ending {
    bool answered;             /* false if the client went away first */
    const struct error *error; /* or NULL */
    double seconds;            /* since its arrival */
};

struct server_options {
    const struct method_table *methods;
    void *context;
    uint64_t max_request_size;
    /* A connection that call_watch_connection() named has closed. Not run once it drains. */
    void (*disconnected)(void *context, uint64_t connection, bool has_lost_relay);
    /* A call to a method that exists is about to end. Its parameters may not have been checked. */
    void (*ended)(void *context, const struct call *call, const struct call_ending *ending);
};

/* Takes `listener`, a listening Unix socket. */
struct server *server_new(struct event_base *base, int listener,
                          const struct server_options *options);

/*
 * Accepts no more connections, and refuses every new call that is not `always_admitted`. Calls back
 * once, from the loop, when no call is in flight and no answer is unsent.
 */
void server_drain(struct server *server, void (*drained)(void *context), void *context);

/* Cancels every call in flight. They answer as they do to `cancel`. */
void server_cancel_calls(struct server *server);

/* Ends every call, sends what can be sent without waiting, and closes every connection. */
void server_free(struct server *server);

struct server_load {
    size_t connections;
    size_t calls;
    size_t bytes;
};

struct server_load server_load(const struct server *server);

/* A new object of the server's bounds by name, for `status`. */
json_t *server_limits(const struct server *server);
