/*
 * POST /rpc. The body goes to the daemon as one line, and the daemon's lines are the response.
 *
 * A short body that is sure to get one answer leaves the connection for the next request. After any
 * other, the writing side is closed, and the response ends when the daemon closes its own.
 */
#include <microhttpd.h>
#include <stdlib.h>

#include "daemon/gateway/api/api.h"
#include "daemon/gateway/upstream/requests.h"

#define SHORT_BODY_SIZE ((size_t)1 << 20)

struct post {
    struct exchange *exchange;
    struct upstream *upstream;
    struct buffer body;
    struct requests_outline outline;
    bool is_long;
    bool is_sent;
    bool is_answered;
};

static void refuse(struct post *post, unsigned status, struct error *error)
{
    api_refuse(post->exchange, status, error);
    error_free(error);
    upstream_free(TAKE(post->upstream));
}

static void on_opened(void *context, const struct error *error)
{
    struct post *post = context;

    if (error)
        api_refuse(post->exchange, 0, error);
    else
        exchange_set_paused(post->exchange, false);
}

static void pass_body_on(struct post *post)
{
    upstream_write_json(post->upstream, buffer_bytes(&post->body));
    buffer_clear(&post->body);
}

/* The daemon bounds a long body, by refusing the line. */
static void on_body(void *context, struct bytes bytes)
{
    struct post *post = context;

    buffer_append(&post->body, bytes.data, bytes.size);
    post->is_long |= post->body.size > SHORT_BODY_SIZE;
    if (!post->is_long)
        return;
    pass_body_on(post);
    exchange_set_paused(post->exchange, upstream_is_full(post->upstream));
}

static void on_upstream_drained(void *context)
{
    struct post *post = context;

    exchange_set_paused(post->exchange, false);
}

static void on_body_ended(void *context)
{
    struct post *post = context;
    struct error *error =
        post->is_long ? NULL : requests_outline(buffer_bytes(&post->body), &post->outline);

    if (error) {
        refuse(post, MHD_HTTP_OK, error);
        return;
    }
    pass_body_on(post);
    upstream_end_line(post->upstream);
    post->is_sent = true;
    if (!post->outline.is_self_contained)
        upstream_end(post->upstream);
}

static void refuse_unfinished_body(struct post *post, struct bytes line)
{
    json_auto_t *answer = json_loadb((const char *)line.data, line.size, 0, NULL);
    struct error *error = upstream_answer_error(answer);

    refuse(post, 0, error ? error : upstream_lost_error());
}

static void on_received(void *context, const struct reply_piece *piece)
{
    struct post *post = context;
    bool has_lines = post->outline.streams || piece->kind != REPLY_ANSWER;

    if (!post->is_sent) {
        refuse_unfinished_body(post, piece->bytes);
        return;
    }
    exchange_start(post->exchange, MHD_HTTP_OK,
                   has_lines ? "application/x-ndjson" : "application/json", EXCHANGE_UNKNOWN_SIZE);
    exchange_write(post->exchange, piece->bytes);
    if (piece->is_last && piece->kind != REPLY_RAW)
        exchange_write(post->exchange, (struct bytes){(const uint8_t *)"\n", 1});
    post->is_answered = piece->is_last && piece->kind == REPLY_ANSWER;
    if (post->is_answered && post->outline.is_self_contained) {
        exchange_finish(post->exchange);
        upstream_keep(TAKE(post->upstream));
    } else if (exchange_is_full(post->exchange)) {
        upstream_set_paused(post->upstream, true);
    }
}

static void on_response_drained(void *context)
{
    struct post *post = context;

    if (post->upstream)
        upstream_set_paused(post->upstream, false);
}

static void on_closed(void *context)
{
    struct post *post = context;

    if (post->is_answered)
        exchange_finish(post->exchange);
    else if (exchange_has_started(post->exchange))
        exchange_abort(post->exchange);
    else if (post->is_sent && post->outline.has_only_notifications)
        exchange_respond(post->exchange, MHD_HTTP_NO_CONTENT, NULL, (struct bytes){0});
    else
        refuse(post, 0, upstream_lost_error());
}

static void on_ended(void *context)
{
    struct post *post = context;

    upstream_free(post->upstream);
    buffer_clear(&post->body);
    free(post);
}

void api_rpc_post(struct upstreams *upstreams, struct exchange *exchange)
{
    static const struct exchange_handler exchange_handler = {on_body, on_body_ended,
                                                             on_response_drained, on_ended};
    static const struct upstream_handler upstream_handler = {on_opened, on_received,
                                                             on_upstream_drained, on_closed};
    struct post *post = xmalloc(sizeof(*post));

    *post = (struct post){exchange};
    post->upstream =
        upstream_open(upstreams, exchange, exchange_bearer(exchange), &upstream_handler, post);
    exchange_attach(exchange, &exchange_handler, post);
}
