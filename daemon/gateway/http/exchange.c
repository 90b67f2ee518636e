/* An exchange's life. The library calls for the head, for each piece of the body, and at its end.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/gateway/http/exchange_private.h"

/* A refused body up to this size is read and dropped, which keeps the connection. */
#define SHORT_BODY_SIZE ((uint64_t)64 << 10)

static const struct exchange_handler no_handler;

void *exchange_on_target(void *context, const char *target, struct MHD_Connection *connection)
{
    struct peer *peer = peer_of(connection);

    (void)context;
    free(peer->target);
    peer->target = xstrdup(target);
    return NULL;
}

static struct exchange *new_exchange(struct peer *peer, const char *method, const char *path)
{
    struct exchange *exchange = xmalloc(sizeof(*exchange));
    const char *nul = strstr(peer->target, "%00");

    *exchange = (struct exchange){peer, &no_handler, .method = method, .is_paused = true};
    exchange->path = nul && nul < strchrnul(peer->target, '?') ? "" : path;
    exchange->unsent = xcheck(evbuffer_new());
    if (!request_measure_body(exchange)) {
        exchange->is_routed = true;
        exchange_respond_text(exchange, MHD_HTTP_BAD_REQUEST,
                              "send one Content-Length, or Transfer-Encoding: chunked");
    }
    return exchange;
}

static void route(struct exchange *exchange)
{
    const struct http_server_options *options = &exchange->peer->peers->options;

    if (exchange->is_routed)
        return;
    exchange->is_routed = true;
    options->serve(options->context, exchange);
}

static bool wants_body(const struct exchange *exchange)
{
    return !exchange->is_paused && !exchange->is_finished;
}

static void set_lingering(struct exchange *exchange, bool is_lingering)
{
    if (is_lingering)
        peer_linger(exchange->peer);
    else if (exchange->is_lingering)
        peer_stop_lingering(exchange->peer);
    exchange->is_lingering = is_lingering;
}

static bool refuses_body(const struct exchange *exchange)
{
    return exchange->is_finished || (exchange->status && !exchange->handler->body);
}

/* The handler does not want the body now. Returns whether the library is to drop it. */
static bool hold_or_drop_body(struct exchange *exchange)
{
    if (!refuses_body(exchange)) {
        peer_suspend(exchange->peer);
        /* The body may be waiting for the response, which cannot go before it. */
        if (exchange->was_full)
            set_lingering(exchange, true);
    } else if (exchange->is_finished &&
               (exchange->body_size > SHORT_BODY_SIZE || exchange_header(exchange, "Expect"))) {
        response_send_early(exchange);
    } else {
        set_lingering(exchange, true);
    }
    return !exchange->peer->is_suspended;
}

/* A response from this call would close the connection, so a request with no body waits a call. */
static void on_head(struct exchange *exchange)
{
    if (exchange->body_size > 0)
        route(exchange);
    if (exchange->body_size == 0 || wants_body(exchange) || hold_or_drop_body(exchange))
        exchange->phase = REQUEST_IN_BODY;
}

static void on_body(struct exchange *exchange, const char *data, size_t *size)
{
    bool is_wanted = wants_body(exchange);

    if (is_wanted)
        set_lingering(exchange, false);
    if (is_wanted && exchange->handler->body)
        exchange->handler->body(exchange->context, (struct bytes){(const uint8_t *)data, *size});
    if (is_wanted || hold_or_drop_body(exchange))
        *size = 0;
}

static enum MHD_Result on_end(struct exchange *exchange)
{
    exchange->phase = REQUEST_READ;
    set_lingering(exchange, false);
    route(exchange);
    if (wants_body(exchange) && !exchange->has_told_end && exchange->handler->body_ended) {
        exchange->has_told_end = true;
        exchange->handler->body_ended(exchange->context);
    }
    if (exchange->status && !exchange->stream)
        return response_queue(exchange);
    peer_suspend(exchange->peer);
    return MHD_YES;
}

enum MHD_Result exchange_on_request(void *context, struct MHD_Connection *connection,
                                    const char *path, const char *method, const char *version,
                                    const char *data, size_t *size, void **slot)
{
    struct peer *peer = peer_of(connection);
    enum MHD_Result result = MHD_YES;

    (void)context;
    (void)version;
    if (peer_is_closing(peer))
        return MHD_NO;

    struct exchange *exchange = *slot = *slot ? *slot : new_exchange(peer, method, path);

    peer_await_progress(peer);
    if (exchange->phase == REQUEST_AT_HEAD)
        on_head(exchange);
    else if (*size > 0)
        on_body(exchange, data, size);
    else
        result = on_end(exchange);
    return peer_is_closing(peer) ? MHD_NO : result;
}

void exchange_on_completed(void *context, struct MHD_Connection *connection, void **slot,
                           enum MHD_RequestTerminationCode code)
{
    struct exchange *exchange = TAKE(*slot);

    (void)context;
    (void)connection;
    (void)code;
    if (!exchange)
        return;
    if (exchange->handler->ended)
        exchange->handler->ended(exchange->context);
    peer_await_request(exchange->peer);
    stream_free(exchange->stream);
    evbuffer_free(exchange->unsent);
    buffer_clear(&exchange->headers);
    free(exchange);
}

void exchange_attach(struct exchange *exchange, const struct exchange_handler *handler,
                     void *context)
{
    exchange->handler = handler;
    exchange->context = context;
}

struct event_base *exchange_base(const struct exchange *exchange)
{
    return exchange->peer->peers->options.base;
}

void exchange_set_paused(struct exchange *exchange, bool is_paused)
{
    if (exchange->is_paused && !is_paused && !exchange->has_told_end && !exchange->stream)
        peer_resume(exchange->peer);
    exchange->is_paused = is_paused;
}

void exchange_abort(struct exchange *exchange)
{
    peer_close(exchange->peer);
}

double exchange_timeout(const struct exchange *exchange)
{
    return exchange->peer->peers->options.timeout;
}

void exchange_set_patient(struct exchange *exchange, bool is_patient)
{
    peer_set_send_timeout(exchange->peer, is_patient ? 0 : exchange_timeout(exchange));
}

void exchange_set_known(struct exchange *exchange)
{
    peer_set_known(exchange->peer);
}

void exchange_keep(struct exchange *exchange, void *kept, void (*free_kept)(void *kept))
{
    struct peer *peer = exchange->peer;

    if (peer->kept)
        peer->free_kept(peer->kept);
    peer->kept = kept;
    peer->free_kept = free_kept;
}

void *exchange_take_kept(struct exchange *exchange)
{
    return TAKE(exchange->peer->kept);
}
