/*
 * One HTTP request and its response. The server owns it, and frees it after `ended`.
 *
 * A route either responds at once, or attaches a handler and responds later. No function here calls
 * back before it returns, and all are harmless once the client has gone or has been answered. So a
 * handler frees its state in `ended`, and nowhere else.
 *
 * The client sees the response only after the request's body has ended, with one exception: a whole
 * response that refuses a long body is sent at once, and the connection is then closed.
 */
#pragma once

#include <jansson.h>

#include "daemon/gateway/http/stream.h"

#define EXCHANGE_UNKNOWN_SIZE UINT64_MAX

struct exchange;

/* Any but `ended` may be NULL. */
struct exchange_handler {
    void (*body)(void *context, struct bytes bytes);
    void (*body_ended)(void *context); /* also for a request that has no body */
    void (*drained)(void *context);    /* the response was full, and has room again */
    void (*ended)(void *context);      /* exactly once: all is sent, or the client has gone */
};

/* Replaces any earlier handler, which then hears no more. */
void exchange_attach(struct exchange *exchange, const struct exchange_handler *handler,
                     void *context);

struct event_base *exchange_base(const struct exchange *exchange);

/* The request. Its strings last until `ended`, and are the client's: they may be any bytes. */

const char *exchange_method(const struct exchange *exchange);
const char *exchange_target(const struct exchange *exchange); /* as it was sent, with the query */
const char *exchange_path(const struct exchange *exchange);   /* decoded; "" if it has NUL */
bool exchange_is_encrypted(const struct exchange *exchange);

/* NULL if it is missing, or has NUL. A parameter is decoded. */
const char *exchange_header(const struct exchange *exchange, const char *name);
const char *exchange_parameter(const struct exchange *exchange, const char *name);

typedef void exchange_field_fn(void *context, const char *name, const char *value);

void exchange_each_header(const struct exchange *exchange, exchange_field_fn *visit, void *context);
void exchange_each_parameter(const struct exchange *exchange, exchange_field_fn *visit,
                             void *context);

/* What follows `Authorization: Bearer`, or NULL. */
const char *exchange_bearer(const struct exchange *exchange);

/* As declared: 0 for none, and EXCHANGE_UNKNOWN_SIZE for one in chunks. */
uint64_t exchange_body_size(const struct exchange *exchange);

/* The body starts paused, so that none is read before the key is checked. The handler bounds it. */
void exchange_set_paused(struct exchange *exchange, bool is_paused);

/* The response. */

/* Before it starts. False, with nothing added, if that is not a valid header. */
bool exchange_add_header(struct exchange *exchange, const char *name, const char *value);

/* A whole response. `type` may be NULL. What is left of the request's body is dropped. */
void exchange_respond(struct exchange *exchange, unsigned status, const char *type,
                      struct bytes body);
void exchange_respond_text(struct exchange *exchange, unsigned status, const char *text);
void exchange_respond_json(struct exchange *exchange, unsigned status, json_t *body); /* takes it */

/* A streamed response of `size` bytes, or EXCHANGE_UNKNOWN_SIZE. */
void exchange_start(struct exchange *exchange, unsigned status, const char *type, uint64_t size);
bool exchange_has_started(const struct exchange *exchange);

/* Always takes the bytes. The caller stops while the response is full, until `drained`. */
void exchange_write(struct exchange *exchange, struct bytes bytes);
bool exchange_is_full(const struct exchange *exchange);
void exchange_finish(struct exchange *exchange);

/* Closes the connection, so that the client cannot take a part for the whole. `ended` follows. */
void exchange_abort(struct exchange *exchange);

/* The connection. */

/*
 * Answers 101 with the headers that were added, and returns the connection's bytes. Only for a
 * request without a body. The exchange owns the stream, and lasts until exchange_abort(), which the
 * stream's `closed` should call, or until soon after exchange_hang_up().
 */
struct stream *exchange_upgrade(struct exchange *exchange, const struct stream_handler *handler,
                                void *context);

/* After an upgrade: sends what is queued, and gives the client a moment to close its side. */
void exchange_hang_up(struct exchange *exchange);

/* After an upgrade: lets the client take nothing for long, if the caller can tell that it lives. */
void exchange_set_patient(struct exchange *exchange, bool is_patient);

/* The seconds after which a silent client counts as dead. */
double exchange_timeout(const struct exchange *exchange);

/* The client has shown a good key, so its connection does not give way to new ones. */
void exchange_set_known(struct exchange *exchange);

/* Leaves one thing with the connection for its next request, which takes it, or gets NULL. */
void exchange_keep(struct exchange *exchange, void *kept, void (*free_kept)(void *kept));
void *exchange_take_kept(struct exchange *exchange);
