/*
 * What the daemon sends out with libcurl for one sandbox: requests, and tunnels through the
 * upstream proxy. Connections are used again, but never for another sandbox.
 */
#pragma once

#include <event2/event.h>

#include "daemon/config/config.h"
#include "daemon/settings/host_pattern.h"
#include "protocol/buffer.h"

#define OUTBOUND_LATER SIZE_MAX

struct outbound;
struct outbound_call;

struct outbound_request {
    const char *method;
    const char *url;
    const struct destination *destination; /* that of `url` */
    const json_t *headers;                 /* valid lines */
    int64_t body_size;                     /* negative if it is not known */
};

/* Only `done` may free the call, and it must. A tunnel has no other. */
struct outbound_handler {
    /* Gives up to `size` bytes of the request's body: 0 at its end, or OUTBOUND_LATER. */
    size_t (*read)(void *context, uint8_t *data, size_t size);
    /* With Content-Length only if that holds, and with no header about the connection. */
    void (*head)(void *context, int status, const json_t *headers);
    /* False to be given the same bytes later. */
    bool (*body)(void *context, struct bytes bytes);
    /* `failure` is a constant phrase, or NULL. */
    void (*done)(void *context, const char *failure);
};

struct outbound *outbound_new(struct event_base *base, const struct config *config);
void outbound_free(struct outbound *outbound); /* after its calls */

/* Copies the request. It follows no redirect. */
struct outbound_call *outbound_send(struct outbound *outbound,
                                    const struct outbound_request *request,
                                    const struct outbound_handler *handler, void *context);

/* It is now later. May call `body` before it returns. */
void outbound_resume(struct outbound_call *call);

/* For a destination that has an upstream proxy. */
struct outbound_call *outbound_tunnel(struct outbound *outbound,
                                      const struct destination *destination,
                                      const struct outbound_handler *handler, void *context);

/* In a tunnel's `done`: its socket, which does not block and is the caller's, or -1 and errno. */
int outbound_take_socket(struct outbound_call *call);

void outbound_call_free(struct outbound_call *call); /* accepts NULL */
