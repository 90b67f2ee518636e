/*
 * wslay's event layer reads and checks all frames, and writes the control frames. Data is written
 * with its frame layer, which needs no copy of a message.
 */
#include "daemon/gateway/http/websocket.h"

#include <gnutls/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <wslay/wslay.h>

#include "daemon/base/timer.h"
#include "protocol/base64.h"

#define HANDSHAKE_GUID "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define NONCE_LENGTH 24
#define SHA1_SIZE 20
#define BEATS_PER_TIMEOUT 4
/* Pongs for a client that does not read them. */
#define MAX_WAITING_CONTROLS 1024

struct websocket {
    struct exchange *exchange;
    struct stream *stream;
    const struct websocket_handler *handler;
    void *context;
    wslay_event_context_ptr events;
    wslay_frame_context_ptr frames;
    struct timer *heartbeat;
    unsigned silent_beats;
    bool is_paused;
    bool is_closed;

    struct bytes unread;
    bool reads_text;
    bool reads_data;  /* the frame that is being read is no control frame */
    bool reads_final; /* and is its message's last */

    bool is_within_text;
    uint64_t binary_sent; /* of a frame that is not finished, which nothing may interrupt */
};

static bool header_has(const struct exchange *exchange, const char *name, const char *word)
{
    const char *value = exchange_header(exchange, name);

    return value && strcasestr(value, word);
}

struct error *websocket_check(const struct exchange *exchange)
{
    const char *nonce = exchange_header(exchange, "Sec-WebSocket-Key");
    const char *version = exchange_header(exchange, "Sec-WebSocket-Version");

    if (header_has(exchange, "Upgrade", "websocket") &&
        header_has(exchange, "Connection", "upgrade") && nonce && strlen(nonce) == NONCE_LENGTH &&
        version && strcmp(version, "13") == 0 && exchange_body_size(exchange) == 0)
        return NULL;
    return error_new(ERROR_INVALID_REQUEST,
                     "this is not the handshake of a WebSocket of version 13: open one, or POST");
}

static void add_handshake(struct exchange *exchange)
{
    AUTO_FREE char *text =
        xasprintf("%s" HANDSHAKE_GUID, exchange_header(exchange, "Sec-WebSocket-Key"));
    uint8_t digest[SHA1_SIZE] = {0};
    char proof[2 * SHA1_SIZE] = "";

    gnutls_hash_fast(GNUTLS_DIG_SHA1, text, strlen(text), digest);
    base64_encode(digest, sizeof(digest), proof);
    exchange_add_header(exchange, "Upgrade", "websocket");
    exchange_add_header(exchange, "Connection", "Upgrade");
    exchange_add_header(exchange, "Sec-WebSocket-Accept", proof);
}

static ssize_t write_frame(const uint8_t *data, size_t size, int flags, void *context)
{
    struct websocket *websocket = context;

    (void)flags;
    stream_write(websocket->stream, (struct bytes){data, size});
    return (ssize_t)size;
}

static ssize_t write_control(wslay_event_context_ptr events, const uint8_t *data, size_t size,
                             int flags, void *context)
{
    (void)events;
    return write_frame(data, size, flags, context);
}

static void send_controls(struct websocket *websocket)
{
    if (websocket->binary_sent == 0 && (websocket->is_closed || !stream_is_full(websocket->stream)))
        wslay_event_send(websocket->events);
}

static void hang_up(struct websocket *websocket)
{
    websocket->is_closed = true;
    send_controls(websocket);
    exchange_hang_up(websocket->exchange);
}

static ssize_t read_bytes(wslay_event_context_ptr events, uint8_t *room, size_t size, int flags,
                          void *context)
{
    struct websocket *websocket = context;
    struct bytes piece = bytes_take(&websocket->unread, size);

    (void)flags;
    if (piece.size == 0) {
        wslay_event_set_error(events, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(room, piece.data, piece.size);
    return (ssize_t)piece.size;
}

static void on_frame_start(wslay_event_context_ptr events,
                           const struct wslay_event_on_frame_recv_start_arg *frame, void *context)
{
    struct websocket *websocket = context;

    (void)events;
    websocket->reads_data = !wslay_is_ctrl_frame(frame->opcode);
    websocket->reads_final = frame->fin;
    if (websocket->reads_data && frame->opcode != WSLAY_CONTINUATION_FRAME)
        websocket->reads_text = frame->opcode == WSLAY_TEXT_FRAME;
}

static void deliver(struct websocket *websocket, struct bytes piece, bool is_last)
{
    if (websocket->reads_data && !websocket->is_closed)
        websocket->handler->received(websocket->context, websocket->reads_text, piece, is_last);
}

static void on_frame_piece(wslay_event_context_ptr events,
                           const struct wslay_event_on_frame_recv_chunk_arg *piece, void *context)
{
    (void)events;
    if (piece->data_length > 0)
        deliver(context, (struct bytes){piece->data, piece->data_length}, false);
}

static void on_frame_end(wslay_event_context_ptr events, void *context)
{
    struct websocket *websocket = context;

    (void)events;
    if (websocket->reads_final)
        deliver(websocket, (struct bytes){0}, true);
}

static void on_received(void *context, struct bytes bytes)
{
    struct websocket *websocket = context;

    if (websocket->is_closed)
        return;
    websocket->silent_beats = 0;
    websocket->unread = bytes;

    bool has_failed = wslay_event_recv(websocket->events) < 0;

    if (websocket->is_closed)
        return;
    send_controls(websocket);
    if (has_failed || !wslay_event_want_read(websocket->events) ||
        wslay_event_get_queued_msg_count(websocket->events) > MAX_WAITING_CONTROLS) {
        hang_up(websocket);
        websocket->handler->closed(websocket->context);
    }
}

/* A ping may be far behind in the queue, so a client that takes bulk counts as alive too. */
static void on_drained(void *context)
{
    struct websocket *websocket = context;

    if (websocket->is_closed)
        return;
    websocket->silent_beats = 0;
    send_controls(websocket);
    websocket->handler->drained(websocket->context);
}

static void on_closed(void *context)
{
    struct websocket *websocket = context;
    bool was_closed = websocket->is_closed;

    websocket->is_closed = true;
    exchange_abort(websocket->exchange);
    if (!was_closed)
        websocket->handler->closed(websocket->context);
}

/* While it is paused no pong can be read, and the kernel judges whether the pings arrive. */
static void beat(void *context)
{
    struct websocket *websocket = context;

    if (websocket->is_closed)
        return;
    exchange_set_patient(websocket->exchange, !websocket->is_paused);
    if (websocket->is_paused)
        websocket->silent_beats = 1;
    if (websocket->silent_beats == BEATS_PER_TIMEOUT) {
        on_closed(websocket);
        return;
    }
    if (websocket->silent_beats++ > 0 && !wslay_event_want_write(websocket->events)) {
        wslay_event_queue_msg(websocket->events, &(struct wslay_event_msg){WSLAY_PING});
        send_controls(websocket);
    }
    timer_set(websocket->heartbeat, exchange_timeout(websocket->exchange) / BEATS_PER_TIMEOUT);
}

struct websocket *websocket_accept(struct exchange *exchange,
                                   const struct websocket_handler *handler, void *context)
{
    static const struct stream_handler stream_handler = {on_received, on_drained, on_closed};
    static const struct wslay_event_callbacks event_callbacks = {
        read_bytes, write_control, NULL, on_frame_start, on_frame_piece, on_frame_end};
    static const struct wslay_frame_callbacks frame_callbacks = {write_frame};
    struct websocket *websocket = xmalloc(sizeof(*websocket));

    *websocket = (struct websocket){exchange, .handler = handler, .context = context};
    wslay_event_context_server_init(&websocket->events, &event_callbacks, websocket);
    wslay_frame_context_init(&websocket->frames, &frame_callbacks, websocket);
    xcheck(websocket->frames);
    wslay_event_config_set_no_buffering(xcheck(websocket->events), 1);
    websocket->heartbeat = timer_new(exchange_base(exchange), beat, websocket);
    add_handshake(exchange);
    websocket->stream = exchange_upgrade(exchange, &stream_handler, websocket);
    beat(websocket);
    return websocket;
}

void websocket_free(struct websocket *websocket)
{
    if (!websocket)
        return;
    wslay_event_context_free(websocket->events);
    wslay_frame_context_free(websocket->frames);
    timer_free(websocket->heartbeat);
    free(websocket);
}

static void send_data(struct websocket *websocket, enum wslay_opcode opcode, struct bytes piece,
                      uint64_t size, bool is_last)
{
    struct wslay_frame_iocb frame = {.fin = is_last,
                                     .opcode = opcode,
                                     .payload_length = size,
                                     .data = piece.data,
                                     .data_length = piece.size};

    if (!websocket->is_closed)
        wslay_frame_send(websocket->frames, &frame);
}

void websocket_send_text(struct websocket *websocket, struct bytes piece, bool is_last)
{
    send_data(websocket, websocket->is_within_text ? WSLAY_CONTINUATION_FRAME : WSLAY_TEXT_FRAME,
              piece, piece.size, is_last);
    websocket->is_within_text = !is_last;
}

void websocket_send_binary(struct websocket *websocket, struct bytes piece, uint64_t size)
{
    send_data(websocket, WSLAY_BINARY_FRAME, piece, size, true);
    websocket->binary_sent += piece.size;
    if (websocket->binary_sent < size)
        return;
    websocket->binary_sent = 0;
    /* Even if it is full: when it has drained, the next frame may have begun. */
    wslay_event_send(websocket->events);
}

bool websocket_is_full(const struct websocket *websocket)
{
    return stream_is_full(websocket->stream);
}

void websocket_set_paused(struct websocket *websocket, bool is_paused)
{
    if (websocket->is_closed || websocket->is_paused == is_paused)
        return;
    websocket->is_paused = is_paused;
    stream_set_paused(websocket->stream, is_paused);
}

void websocket_close(struct websocket *websocket, enum websocket_code code, const char *reason)
{
    if (websocket->is_closed)
        return;
    wslay_event_queue_close(websocket->events, code, (const uint8_t *)reason, strlen(reason));
    hang_up(websocket);
}
