#include "daemon/gateway/upstream/upstream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/gateway/upstream/requests.h"

/* Until its key is accepted, a connection counts against the gateway's own user in the daemon. */
#define MAX_CHECKS 64
#define CHECK_SECONDS 10.0
/* Past this rate, a refusal comes late, which slows a flood and no good key. */
#define QUICK_REFUSALS_PER_SECOND 200
#define LATE_REFUSAL_SECONDS 1.0
#define MAX_KEY_LENGTH 256
#define KEY_CHARACTERS "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
#define SEND_BUFFER_SIZE (1 << 20)

#define REQUEST(method, params) \
    "{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"" method "\",\"params\":{" params "}}\n"

enum state {
    STATE_QUEUED,
    STATE_CHECKING,   /* a new connection */
    STATE_RECHECKING, /* one that was kept */
    STATE_REFUSING,
    STATE_OPEN,
    STATE_KEPT,
    STATE_LEAVING, /* nobody owns it, and it waits for the daemon to close */
    STATE_CLOSED,
};

struct upstreams {
    struct event_base *base;
    char *socket_path;
    TAILQ_HEAD(, upstream) queue;
    TAILQ_HEAD(, upstream) leaving;
    struct timer *admit;
    size_t checks;
    double refusals_since;
    size_t refusals;
    bool is_failing; /* and the log has been told */
};

struct upstream {
    struct upstreams *upstreams;
    struct exchange *exchange;
    const struct upstream_handler *handler;
    void *context;
    enum state state;
    TAILQ_ENTRY(upstream) entry;
    char *key; /* NULL for a probe */
    json_t *identity;
    struct error *refusal;
    struct timer *timer;
    int fd;
    struct stream *stream;
    struct replies replies;
    bool is_relayed;
    bool is_delivering;
    bool is_freed; /* while it was delivering */
};

static void set_state(struct upstream *upstream, enum state state)
{
    struct upstreams *upstreams = upstream->upstreams;

    if (upstream->state == STATE_QUEUED)
        TAILQ_REMOVE(&upstreams->queue, upstream, entry);
    if (state == STATE_QUEUED)
        TAILQ_INSERT_TAIL(&upstreams->queue, upstream, entry);
    if (upstream->state == STATE_LEAVING)
        TAILQ_REMOVE(&upstreams->leaving, upstream, entry);
    if (state == STATE_LEAVING)
        TAILQ_INSERT_TAIL(&upstreams->leaving, upstream, entry);
    upstreams->checks -= upstream->state == STATE_CHECKING;
    upstreams->checks += state == STATE_CHECKING;
    upstream->state = state;
    if (!TAILQ_EMPTY(&upstreams->queue))
        timer_wake(upstreams->admit);
}

static void disconnect(struct upstream *upstream, enum state state)
{
    stream_free(TAKE(upstream->stream));
    memory_close_at(&upstream->fd);
    set_state(upstream, state);
}

static double refusal_delay(struct upstreams *upstreams)
{
    if (timer_now() - upstreams->refusals_since >= 1) {
        upstreams->refusals_since = timer_now();
        upstreams->refusals = 0;
    }
    return ++upstreams->refusals > QUICK_REFUSALS_PER_SECOND ? LATE_REFUSAL_SECONDS : 0;
}

static void refuse(struct upstream *upstream, struct error *error)
{
    disconnect(upstream, STATE_REFUSING);
    upstream->refusal = error;
    timer_set(upstream->timer,
              error->kind == ERROR_UNAUTHENTICATED ? refusal_delay(upstream->upstreams) : 0);
}

/* The cause is for the log alone, since the client has shown no key yet. */
static void fail(struct upstream *upstream, const char *cause)
{
    struct upstreams *upstreams = upstream->upstreams;

    if (!upstreams->is_failing)
        log_warning("cannot use the daemon at %s: %s", upstreams->socket_path, cause);
    upstreams->is_failing = true;
    refuse(upstream, error_new(ERROR_ENGINE_UNAVAILABLE,
                               "the gateway cannot reach the daemon: try again, or see its log"));
}

static void on_timer(void *context)
{
    struct upstream *upstream = context;

    if (upstream->state != STATE_REFUSING) {
        fail(upstream, "it does not answer");
        return;
    }

    AUTO_ERROR struct error *error = TAKE(upstream->refusal);

    set_state(upstream, STATE_CLOSED);
    upstream->handler->opened(upstream->context, error);
}

static void admit(struct upstream *upstream)
{
    timer_clear(upstream->timer);
    upstream->upstreams->is_failing = false;
    if (upstream->key) {
        set_state(upstream, STATE_OPEN);
        exchange_set_known(upstream->exchange);
    } else {
        disconnect(upstream, STATE_CLOSED);
    }
    upstream->handler->opened(upstream->context, NULL);
}

static void finish_check(struct upstream *upstream, struct bytes line)
{
    json_auto_t *answer = json_loadb((const char *)line.data, line.size, 0, NULL);
    json_t *result = json_object_get(answer, "result");
    AUTO_ERROR struct error *error = upstream_answer_error(answer);

    if (upstream->state == STATE_RECHECKING) {
        if (result || (error && error->kind == ERROR_FORBIDDEN))
            admit(upstream);
        else
            disconnect(upstream, STATE_QUEUED);
    } else if (upstream->key ? json_is_string(json_object_get(result, "caller")) : !!result) {
        json_decref(upstream->identity);
        upstream->identity = json_incref(result);
        admit(upstream);
    } else if (error && (error->kind == ERROR_UNAUTHENTICATED || error->kind == ERROR_CAPACITY)) {
        refuse(upstream, TAKE(error));
    } else {
        fail(upstream, error ? error->message : "its answer makes no sense");
    }
}

static void on_received(void *context, struct bytes bytes)
{
    struct upstream *upstream = context;
    struct reply_piece piece;

    upstream->is_delivering = true;
    while (upstream->stream && replies_next(&upstream->replies, &bytes, &piece)) {
        if (upstream->state == STATE_OPEN)
            upstream->handler->received(upstream->context, &piece);
        else if (upstream->state == STATE_KEPT)
            disconnect(upstream, STATE_CLOSED);
        else if (upstream->state != STATE_LEAVING)
            finish_check(upstream, piece.bytes);
    }
    upstream->is_delivering = false;
    if (upstream->is_freed)
        upstream_free(upstream);
}

static void on_drained(void *context)
{
    struct upstream *upstream = context;

    if (upstream->state == STATE_OPEN)
        upstream->handler->drained(upstream->context);
}

static void on_closed(void *context)
{
    struct upstream *upstream = context;
    enum state state = upstream->state;

    if (state == STATE_CHECKING)
        fail(upstream, "it closed the connection");
    else if (state == STATE_LEAVING)
        upstream_free(upstream);
    else
        disconnect(upstream, state == STATE_RECHECKING ? STATE_QUEUED : STATE_CLOSED);
    if (state == STATE_OPEN)
        upstream->handler->closed(upstream->context);
}

static bool dial(struct upstream *upstream)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    strncpy(address.sun_path, upstream->upstreams->socket_path, sizeof(address.sun_path) - 1);
    if ((upstream->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) < 0)
        return false;
    setsockopt(upstream->fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_SIZE}, sizeof(int));
    return connect(upstream->fd, (struct sockaddr *)&address, sizeof(address)) == 0;
}

static void start_check(struct upstream *upstream)
{
    static const struct stream_handler handler = {on_received, on_drained, on_closed};
    /* With so short a timeout, `status` does not ask the engine. */
    AUTO_FREE char *request =
        upstream->key ? xasprintf(REQUEST("authenticate", "\"key\":\"%s\",\"relayed\":%s"),
                                  upstream->key, upstream->is_relayed ? "true" : "false")
                      : xstrdup(REQUEST("status", "\"timeout\":0.000001"));

    set_state(upstream, STATE_CHECKING);
    if (!dial(upstream)) {
        fail(upstream, strerror(errno));
        return;
    }
    replies_clear(&upstream->replies);
    upstream->stream =
        stream_new(upstream->upstreams->base, upstream->fd, NULL, &handler, upstream);
    stream_write_text(upstream->stream, request);
}

static void start_checks(void *context)
{
    struct upstreams *upstreams = context;

    while (upstreams->checks < MAX_CHECKS && !TAILQ_EMPTY(&upstreams->queue))
        start_check(TAILQ_FIRST(&upstreams->queue));
}

struct upstreams *upstreams_new(struct event_base *base, const char *socket_path)
{
    struct upstreams *upstreams = xmalloc(sizeof(*upstreams));

    *upstreams = (struct upstreams){base, xstrdup(socket_path)};
    TAILQ_INIT(&upstreams->queue);
    TAILQ_INIT(&upstreams->leaving);
    upstreams->admit = timer_new(base, start_checks, upstreams);
    return upstreams;
}

void upstreams_free(struct upstreams *upstreams)
{
    if (!upstreams)
        return;
    while (!TAILQ_EMPTY(&upstreams->leaving))
        upstream_free(TAILQ_FIRST(&upstreams->leaving));
    timer_free(upstreams->admit);
    free(upstreams->socket_path);
    free(upstreams);
}

static struct upstream *new_upstream(struct upstreams *upstreams, const char *key)
{
    struct upstream *upstream = xmalloc(sizeof(*upstream));

    *upstream = (struct upstream){upstreams, .state = STATE_CLOSED, .key = xstrdup(key), .fd = -1};
    upstream->timer = timer_new(upstreams->base, on_timer, upstream);
    return upstream;
}

/* A proxy in front may put several clients on one connection, so keys are compared evenly. */
static struct upstream *take_kept(struct exchange *exchange, const char *key)
{
    struct upstream *kept = exchange_take_kept(exchange);

    if (kept && kept->state == STATE_KEPT && key && strlen(key) == strlen(kept->key) &&
        gnutls_memcmp(key, kept->key, strlen(key)) == 0)
        return kept;
    upstream_free(kept);
    return NULL;
}

/* It goes into a request as it is, so it must need no escaping. */
static struct error *check_key_text(const char *key)
{
    if (!key || !*key)
        return error_new(ERROR_UNAUTHENTICATED,
                         "the request has no key: make one with `sandboxctl key create`");
    if (strlen(key) > MAX_KEY_LENGTH || key[strspn(key, KEY_CHARACTERS)])
        return error_new(ERROR_UNAUTHENTICATED, "the request's key does not look like a key");
    return NULL;
}

struct upstream *upstream_open(struct upstreams *upstreams, struct exchange *exchange,
                               const char *key, const struct upstream_handler *handler,
                               void *context)
{
    struct upstream *kept = take_kept(exchange, key);
    struct upstream *upstream = kept ? kept : new_upstream(upstreams, key);
    struct error *error = check_key_text(key);

    upstream->exchange = exchange;
    upstream->handler = handler;
    upstream->context = context;
    timer_set(upstream->timer, CHECK_SECONDS);
    if (error) {
        refuse(upstream, error);
    } else if (kept) {
        /* A call that does nothing shows whether the daemon is there, and the key still good. */
        set_state(upstream, STATE_RECHECKING);
        stream_write_text(upstream->stream, REQUEST("cancel", "\"request\":\"none\""));
    } else {
        set_state(upstream, STATE_QUEUED);
    }
    return upstream;
}

struct upstream *upstream_probe(struct upstreams *upstreams, const struct upstream_handler *handler,
                                void *context)
{
    struct upstream *upstream = new_upstream(upstreams, NULL);

    upstream->handler = handler;
    upstream->context = context;
    timer_set(upstream->timer, CHECK_SECONDS);
    set_state(upstream, STATE_QUEUED);
    return upstream;
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream)
        return;
    disconnect(upstream, STATE_CLOSED);
    upstream->is_freed = true;
    if (upstream->is_delivering)
        return;
    if (upstream->key)
        explicit_bzero(upstream->key, strlen(upstream->key));
    free(upstream->key);
    json_decref(upstream->identity);
    error_free(upstream->refusal);
    timer_free(upstream->timer);
    replies_clear(&upstream->replies);
    free(upstream);
}

void upstream_set_relayed(struct upstream *upstream)
{
    upstream->is_relayed = true;
}

void upstream_leave(struct upstream *upstream)
{
    if (!upstream || upstream->state != STATE_OPEN) {
        upstream_free(upstream);
        return;
    }
    set_state(upstream, STATE_LEAVING);
    stream_cut(upstream->stream);
    stream_set_paused(upstream->stream, false);
}

static void free_kept(void *kept)
{
    upstream_free(kept);
}

void upstream_keep(struct upstream *upstream)
{
    if (!upstream || upstream->state != STATE_OPEN) {
        upstream_free(upstream);
        return;
    }
    set_state(upstream, STATE_KEPT);
    stream_set_paused(upstream->stream, false);
    exchange_keep(TAKE(upstream->exchange), upstream, free_kept);
}

const json_t *upstream_identity(const struct upstream *upstream)
{
    return upstream->identity;
}

void upstream_write(struct upstream *upstream, struct bytes bytes)
{
    if (upstream->state == STATE_OPEN)
        stream_write(upstream->stream, bytes);
}

void upstream_write_json(struct upstream *upstream, struct bytes text)
{
    AUTO_BUFFER struct buffer flat = {0};

    if (text.size > 0 && memchr(text.data, '\n', text.size)) {
        buffer_append(&flat, text.data, text.size);
        requests_flatten(flat.data, flat.size);
        text = buffer_bytes(&flat);
    }
    upstream_write(upstream, text);
}

void upstream_end_line(struct upstream *upstream)
{
    upstream_write(upstream, (struct bytes){(const uint8_t *)"\n", 1});
}

bool upstream_is_full(const struct upstream *upstream)
{
    return upstream->state == STATE_OPEN && stream_is_full(upstream->stream);
}

void upstream_end(struct upstream *upstream)
{
    if (upstream->state == STATE_OPEN)
        stream_end(upstream->stream);
}

void upstream_set_paused(struct upstream *upstream, bool is_paused)
{
    if (upstream->state == STATE_OPEN)
        stream_set_paused(upstream->stream, is_paused);
}

struct error *upstream_answer_error(const json_t *answer)
{
    json_t *data, *value;
    const char *message, *name;
    int code;

    if (json_unpack(json_object_get(answer, "error"), "{s:i, s:s, s:o}", "code", &code, "message",
                    &message, "data", &data) < 0)
        return NULL;

    struct error *error = error_new(code, "%s", message);

    error->retryable = json_is_true(json_object_get(data, "retryable"));
    json_object_foreach(data, name, value)
        error_with(error, name, json_incref(value));
    return error;
}

struct error *upstream_lost_error(void)
{
    struct error *error =
        error_new(ERROR_ENGINE_UNAVAILABLE,
                  "the daemon went away during the call, which may or may not have had its effect");

    error->retryable = false;
    return error;
}
