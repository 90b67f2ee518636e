/*
 * Calls to the daemon for one exchange, as its key. Any number may be in flight.
 *
 * Open it when the request comes, and free it in the exchange's `ended`. If no call is in flight
 * then, its connection serves the client's next request. Otherwise it is closed, and the daemon
 * cancels the calls.
 *
 * Callbacks come only from the loop. They may make and cancel calls, but not free the session.
 */
#pragma once

#include "daemon/base/job.h"
#include "daemon/gateway/upstream/upstream.h"

struct session;

struct session_handler {
    /* Calls may be made once this has come without an error. See upstream.h for those. */
    void (*opened)(void *context, const struct error *error);
    void (*drained)(void *context); /* its input was full, and has room again; or NULL */
};

/* All that they are given is borrowed. Any may be NULL. */
struct session_call_handler {
    /* Once, and last. If the daemon goes away, the error is `engine_unavailable`. */
    void (*done)(void *context, json_t *result, const struct error *error);
    /* The bytes of a call that has `encoding: "raw"`. */
    void (*output)(void *context, const char *stream, struct bytes bytes);
    /* Every other notification. */
    void (*notified)(void *context, const char *method, json_t *params);
};

/* `key` is the client's text, or NULL. */
struct session *session_open(struct upstreams *upstreams, struct exchange *exchange,
                             const char *key, const struct session_handler *handler, void *context);
void session_free(struct session *session); /* no callback follows; accepts NULL */

/* The result of `authenticate`. */
const json_t *session_identity(const struct session *session);

/*
 * Takes `params`, an object. If that is NULL, as from json_pack() of text that is not UTF-8, the
 * call fails with `invalid_params`. Cancelling the job cancels the call in the daemon.
 */
struct job *session_call(struct session *session, const char *method, json_t *params,
                         const struct session_call_handler *handler, void *context);

/*
 * Feeds a call that has `stream_input`; if the daemon refuses the bytes, that call ends. The caller
 * stops while the session is full, until `drained`.
 */
void session_input(struct job *job, struct bytes bytes, bool is_end);
bool session_is_full(const struct session *session);

/* Holds back the output and answers of all its calls, but for the 256 KiB that may have been read.
 */
void session_set_paused(struct session *session, bool is_paused);
