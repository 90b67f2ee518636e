/* What the files behind exchange.h share, and what the server gives to the library. */
#pragma once

#include <event2/buffer.h>

#include "daemon/gateway/http/exchange.h"
#include "daemon/gateway/http/peer.h"

/* In the order of the library's calls. */
enum request_phase {
    REQUEST_AT_HEAD,
    REQUEST_IN_BODY,
    REQUEST_READ,
};

struct exchange {
    struct peer *peer;
    const struct exchange_handler *handler;
    void *context;

    const char *method;
    const char *path;
    uint64_t body_size;
    enum request_phase phase;
    bool is_routed;
    bool is_paused;
    bool is_lingering; /* the body is dropped, or stuck behind the response */
    bool has_told_end;

    unsigned status;       /* 0 until the response starts */
    struct buffer headers; /* each name and each value ends with NUL */
    uint64_t size;
    struct evbuffer *unsent;
    bool was_full;
    bool is_finished;
    struct stream *stream; /* once the connection is taken from the library */
};

void *exchange_on_target(void *context, const char *target, struct MHD_Connection *connection);
enum MHD_Result exchange_on_request(void *context, struct MHD_Connection *connection,
                                    const char *path, const char *method, const char *version,
                                    const char *data, size_t *size, void **slot);
void exchange_on_completed(void *context, struct MHD_Connection *connection, void **slot,
                           enum MHD_RequestTerminationCode code);

/* False if it is not clear where the body ends. */
bool request_measure_body(struct exchange *exchange);

/* Gives the response to the library, which has read the whole request. */
enum MHD_Result response_queue(struct exchange *exchange);

/* Sends a finished response in the middle of the request, which the library cannot, and hangs up.
 */
void response_send_early(struct exchange *exchange);
