/*
 * GET /rpc. A text message is a line, and a binary one is raw bytes. The gateway follows the `size`
 * of each `input`, so that bytes are never read as requests, nor requests as bytes.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/gateway/api/api.h"
#include "daemon/gateway/http/websocket.h"
#include "daemon/gateway/upstream/requests.h"
#include "protocol/base64.h"

struct bridge {
    struct exchange *exchange;
    struct upstream *upstream; /* NULL once either side has closed */
    struct websocket *websocket;
    struct buffer line; /* the start of the text message that is being read */
    uint64_t raw_left;
};

static void close_bridge(struct bridge *bridge, enum websocket_code code, const char *reason)
{
    upstream_leave(TAKE(bridge->upstream));
    websocket_close(bridge->websocket, code, reason);
}

static void pass_text(struct bridge *bridge, struct bytes piece, bool is_last)
{
    if (piece.size > 0 && bridge->line.size <= REQUESTS_RAW_LINE_SIZE)
        buffer_append(&bridge->line, piece.data, piece.size);
    upstream_write_json(bridge->upstream, piece);
    if (!is_last)
        return;
    upstream_end_line(bridge->upstream);
    bridge->raw_left = requests_raw_size(buffer_bytes(&bridge->line), "input");
    buffer_clear(&bridge->line);
}

static void on_message(void *context, bool is_text, struct bytes piece, bool is_last)
{
    struct bridge *bridge = context;

    if (is_text ? bridge->raw_left > 0 : piece.size > bridge->raw_left) {
        close_bridge(bridge, WEBSOCKET_POLICY_VIOLATION,
                     "binary messages must follow an `input`, and have exactly its `size`");
        return;
    }
    if (is_text) {
        pass_text(bridge, piece, is_last);
    } else {
        bridge->raw_left -= piece.size;
        upstream_write(bridge->upstream, piece);
    }
    websocket_set_paused(bridge->websocket, upstream_is_full(bridge->upstream));
}

static void on_client_drained(void *context)
{
    struct bridge *bridge = context;

    upstream_set_paused(bridge->upstream, false);
}

static void on_client_closed(void *context)
{
    struct bridge *bridge = context;

    upstream_leave(TAKE(bridge->upstream));
}

/* How often the client must speak, and the answer to the `authenticate` that was made for it. */
static void add_headers(struct bridge *bridge)
{
    AUTO_FREE char *timeout = xasprintf("%.0f", exchange_timeout(bridge->exchange));
    AUTO_FREE char *json = xcheck(json_dumps(upstream_identity(bridge->upstream), JSON_COMPACT));
    AUTO_FREE char *identity = xcalloc(base64_encoded_size(strlen(json)) + 1, 1);

    base64_encode((const uint8_t *)json, strlen(json), identity);
    exchange_add_header(bridge->exchange, "Sandboxd-Timeout", timeout);
    exchange_add_header(bridge->exchange, "Sandboxd-Identity", identity);
}

static void on_opened(void *context, const struct error *error)
{
    static const struct websocket_handler handler = {on_message, on_client_drained,
                                                     on_client_closed};
    struct bridge *bridge = context;
    AUTO_ERROR struct error *invalid = error ? NULL : websocket_check(bridge->exchange);

    if (error || invalid) {
        api_refuse(bridge->exchange, 0, error ? error : invalid);
        upstream_free(TAKE(bridge->upstream));
    } else {
        add_headers(bridge);
        bridge->websocket = websocket_accept(bridge->exchange, &handler, bridge);
    }
}

static void on_reply(void *context, const struct reply_piece *piece)
{
    struct bridge *bridge = context;

    if (piece->kind == REPLY_RAW)
        websocket_send_binary(bridge->websocket, piece->bytes, piece->raw_size);
    else
        websocket_send_text(bridge->websocket, piece->bytes, piece->is_last);
    if (websocket_is_full(bridge->websocket))
        upstream_set_paused(bridge->upstream, true);
}

static void on_daemon_drained(void *context)
{
    struct bridge *bridge = context;

    websocket_set_paused(bridge->websocket, false);
}

static void on_daemon_closed(void *context)
{
    close_bridge(context, WEBSOCKET_SERVER_ERROR, "the daemon closed the connection");
}

static void on_ended(void *context)
{
    struct bridge *bridge = context;

    upstream_free(bridge->upstream);
    websocket_free(bridge->websocket);
    buffer_clear(&bridge->line);
    free(bridge);
}

void api_rpc_websocket(struct upstreams *upstreams, struct exchange *exchange)
{
    static const struct exchange_handler exchange_handler = {.ended = on_ended};
    static const struct upstream_handler upstream_handler = {on_opened, on_reply, on_daemon_drained,
                                                             on_daemon_closed};
    struct bridge *bridge = xmalloc(sizeof(*bridge));

    /* What an earlier POST made, such as a sandbox that ends with its connection, is not this
     * one's. */
    exchange_keep(exchange, NULL, NULL);
    *bridge = (struct bridge){exchange};
    bridge->upstream =
        upstream_open(upstreams, exchange, exchange_bearer(exchange), &upstream_handler, bridge);
    upstream_set_relayed(bridge->upstream);
    exchange_attach(exchange, &exchange_handler, bridge);
}
