/* The JSON-RPC server: it accepts connections, and owns them and their calls. */
#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <stdint.h>

#include "daemon/rpc/method.h"

struct server;

struct server_options {
    /* Ends with NULL. Each family is an array that ends with a row of zeros. */
    const struct method *const *families;
    void *context;
    uint64_t max_request_size;
    /* A connection that call_watch_connection() named has closed. Not run by server_free(). */
    void (*disconnected)(void *context, uint64_t connection);
};

/* Takes `listener`, a listening Unix socket. */
struct server *server_new(struct event_base *base, int listener,
                          const struct server_options *options);

/* Ends every call, sends what can be sent without waiting, and closes every connection. */
void server_free(struct server *server);

/* A new object of the server's bounds by name, for `status`. */
json_t *server_limits(const struct server *server);
