/* The server's end of a WebSocket (RFC 6455), on wslay. Messages pass in pieces, of any total size.
 */
#pragma once

#include "daemon/gateway/http/exchange.h"
#include "protocol/error.h"

enum websocket_code {
    WEBSOCKET_POLICY_VIOLATION = 1008,
    WEBSOCKET_SERVER_ERROR = 1011,
};

struct websocket;

/* These come only from the loop, and must not free it. None follows `closed` or a close. */
struct websocket_handler {
    /* Each message ends with a piece that `is_last`, which may be empty. */
    void (*received)(void *context, bool is_text, struct bytes piece, bool is_last);
    void (*drained)(void *context);
    void (*closed)(void *context); /* by the client, or for its fault; `ended` follows soon */
};

/* `invalid_request` unless the request is a handshake. */
struct error *websocket_check(const struct exchange *exchange) MUST_USE;

/* Completes a handshake that has been checked. Free it when the exchange has ended. */
struct websocket *websocket_accept(struct exchange *exchange,
                                   const struct websocket_handler *handler, void *context);
void websocket_free(struct websocket *websocket); /* accepts NULL */

/* The next piece of a text message. The caller stops while it is full, until `drained`. */
void websocket_send_text(struct websocket *websocket, struct bytes piece, bool is_last);

/* The next piece of a binary message, which has `size` bytes in all. */
void websocket_send_binary(struct websocket *websocket, struct bytes piece, uint64_t size);

bool websocket_is_full(const struct websocket *websocket);
void websocket_set_paused(struct websocket *websocket, bool is_paused);

/* `reason` has at most 123 bytes. The exchange ends soon after. */
void websocket_close(struct websocket *websocket, enum websocket_code code, const char *reason);
