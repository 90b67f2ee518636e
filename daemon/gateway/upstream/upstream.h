/*
 * A connection to the daemon, as the key of one exchange. This is the only way to the daemon, and
 * it passes nothing on until the daemon has accepted the key. To make calls, use session.h.
 */
#pragma once

#include "daemon/gateway/http/exchange.h"
#include "daemon/gateway/upstream/replies.h"
#include "protocol/error.h"

/* Where the daemon is, and the queue of connections whose keys are to be checked. */
struct upstreams;
struct upstream;

struct upstreams *upstreams_new(struct event_base *base, const char *socket_path);
void upstreams_free(struct upstreams *upstreams); /* after every upstream; accepts NULL */

/* These come only from the loop, and may free the upstream. */
struct upstream_handler {
    /* First, and last if it fails: with `unauthenticated`, `capacity` or `engine_unavailable`. */
    void (*opened)(void *context, const struct error *error);
    void (*received)(void *context, const struct reply_piece *piece);
    void (*drained)(void *context);
    void (*closed)(void *context);
};

/*
 * `key` is the client's text, or NULL. It uses the connection that the client's last request left,
 * if that had the same key and the daemon still accepts it.
 */
struct upstream *upstream_open(struct upstreams *upstreams, struct exchange *exchange,
                               const char *key, const struct upstream_handler *handler,
                               void *context);

/* Only learns whether the daemon answers: `opened` is all that follows, and nothing can be sent. */
struct upstream *upstream_probe(struct upstreams *upstreams, const struct upstream_handler *handler,
                                void *context);

/* Closes it, which cancels its calls. Accepts NULL. */
void upstream_free(struct upstream *upstream);

/*
 * Right after upstream_open(). What is tied to a relayed connection outlives the gateway: it ends
 * only by upstream_leave(), which says that the client is gone, and takes the place of a free.
 */
void upstream_set_relayed(struct upstream *upstream);
void upstream_leave(struct upstream *upstream); /* accepts NULL */

/* Frees it, but leaves the connection for the client's next request. No call may be in flight. */
void upstream_keep(struct upstream *upstream);

/* The result of `authenticate`, once it is open. */
const json_t *upstream_identity(const struct upstream *upstream);

/* The caller stops while it is full, until `drained`. */
void upstream_write(struct upstream *upstream, struct bytes bytes);
bool upstream_is_full(const struct upstream *upstream);

/* Part of a JSON text, whose newlines are kept from ending the line, and then the line's end. */
void upstream_write_json(struct upstream *upstream, struct bytes text);
void upstream_end_line(struct upstream *upstream);

/* Closes the writing side. The daemon closes the other when it has answered. */
void upstream_end(struct upstream *upstream);

/* Stops reading. What has been read, 256 KiB at most, is still delivered. */
void upstream_set_paused(struct upstream *upstream, bool is_paused);

/* The error of an answer, or NULL. */
struct error *upstream_answer_error(const json_t *answer);

/* For a call that was in flight when the connection closed. */
struct error *upstream_lost_error(void);
