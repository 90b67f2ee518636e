/* The HTTP server: libmicrohttpd on the event loop, with bounds on connections and on waits. */
#pragma once

#include <event2/event.h>

#include "daemon/gateway/http/certificate.h"

struct exchange;
struct http_server;

struct http_server_options {
    struct event_base *base;
    size_t max_connections;
    double timeout; /* for a peer that is silent, or does not read */
    /* Called once a request's head has come. See exchange.h. */
    void (*serve)(void *context, struct exchange *exchange);
    void *context;
};

/* Takes `listener`, a listening TCP socket, and `certificate`, which is NULL for plain HTTP. */
struct error *http_server_new(const struct http_server_options *options, int listener,
                              struct certificate *certificate, struct http_server **made) MUST_USE;

/* Ends every exchange. Accepts NULL. */
void http_server_free(struct http_server *server);

/* Takes `certificate`, for the connections from now on. Only for a server that began with one. */
void http_server_set_certificate(struct http_server *server, struct certificate *certificate);

size_t http_server_connections(const struct http_server *server);
