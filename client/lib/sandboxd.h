/*
 * The C client of sandboxd. Methods, parameters and results are the protocol's, as jansson values.
 *
 * A function that can fail returns an error, which the caller frees, or NULL. The library never
 * prints, exits or raises a signal. A client and its requests are for one thread at a time.
 */
#ifndef SANDBOXD_H
#define SANDBOXD_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct sandboxd;         /* a connection to the daemon */
struct sandboxd_request; /* a call that was started on one */
struct sandboxd_error;

/* Errors. What these return lives as long as the error does. */

/*
 * One of the protocol's kinds, such as "task_not_found", or one of the library's own:
 *
 *     daemon_unavailable   no daemon listens at the socket, or can be reached through the URL
 *     bad_certificate      the gateway's certificate cannot be trusted
 *     permission_denied    this user may not use the socket
 *     connection_lost      the connection ended; whether the call took effect is not known
 *     protocol_error       the peer does not speak the protocol
 *     invalid_use          the library was called in a way that this header rules out
 *     out_of_memory
 */
const char *sandboxd_error_kind(const struct sandboxd_error *error);

/* One sentence that names the cause and, where there is one, the remedy. */
const char *sandboxd_error_message(const struct sandboxd_error *error);

/* An object of `kind`, `retryable` and the kind's own fields. NULL for "out_of_memory". */
const json_t *sandboxd_error_data(const struct sandboxd_error *error);

void sandboxd_error_free(struct sandboxd_error *error); /* accepts NULL */

/* Connections and blocking calls. */

/*
 * Connects to `path`. If that is NULL, to $SANDBOXD_SOCKET. If that is unset, to
 * $XDG_RUNTIME_DIR/sandboxd.sock, and failing that to /run/sandboxd/sandboxd.sock. With
 * $SANDBOXD_KEY, the connection is that key's caller.
 *
 * In place of a path there may be a gateway's URL, http://HOST:PORT or https://HOST:PORT, which
 * needs a key. Its certificate must be from one of the system's authorities or, if
 * $SANDBOXD_CA_FILE is set, from one in that file. Such a client has a thread that keeps the
 * connection alive, so a forked child may only close it.
 */
struct sandboxd_error *sandboxd_connect(const char *path, struct sandboxd **connected);

/*
 * Accepts NULL. The daemon cancels the calls in flight. Their requests end with "connection_lost",
 * and are still the caller's to free.
 */
void sandboxd_close(struct sandboxd *client);

/*
 * Makes a call and waits for its answer, serving the client's other requests meanwhile. `params` is
 * a borrowed object, or NULL. The caller owns `*result`; `result` may be NULL.
 */
struct sandboxd_error *sandboxd_call(struct sandboxd *client, const char *method,
                                     const json_t *params, json_t **result);

/* Calls side by side, and streams. Only sandboxd_process() and sandboxd_request_wait() can wait. */

/*
 * Receives the output of a call that has `stream: true`, decoded: with `encoding: "base64"`, the
 * exact bytes, cut anywhere. `stream` is "stdout", "stderr", "content", "progress" or, for
 * `connect`, "socket", whose end is a call with a `size` of 0. Both pointers are borrowed.
 *
 * It runs inside sandboxd_process(), sandboxd_request_wait() and sandboxd_call(), and must not call
 * those, or sandboxd_close(), on the same client.
 */
typedef void sandboxd_output_callback(void *context, const char *stream, const void *data,
                                      size_t size);

/* Starts a call. `params` is as above, and `output` may be NULL. The caller owns `*started`. */
struct sandboxd_error *sandboxd_start(struct sandboxd *client, const char *method,
                                      const json_t *params, sandboxd_output_callback *output,
                                      void *context, struct sandboxd_request **started);

/*
 * Receives a call's other notifications, such as the `change` of a `watch`, with the `context` that
 * it was started with. It runs as an output callback does. Set it before the client next waits.
 */
typedef void sandboxd_notification_callback(void *context, const char *method,
                                            const json_t *params);
void sandboxd_request_on_notification(struct sandboxd_request *request,
                                      sandboxd_notification_callback *notification);

/*
 * Waits up to `timeout` milliseconds (0 is not at all, -1 is for ever) for traffic or a signal,
 * then sends and receives what it can. If the connection fails, every request ends with that error.
 */
struct sandboxd_error *sandboxd_process(struct sandboxd *client, int timeout);

/*
 * For the caller's own loop: poll this descriptor, level-triggered, for these events (POLLIN,
 * POLLOUT), then call sandboxd_process(). Ask for the events anew before each poll.
 */
int sandboxd_fd(const struct sandboxd *client);
short sandboxd_events(const struct sandboxd *client);

/* True once the call has its answer, which comes after all its output. */
bool sandboxd_request_done(const struct sandboxd_request *request);

/* Waits until the request is done, and gives its answer as sandboxd_call() does. */
struct sandboxd_error *sandboxd_request_wait(struct sandboxd_request *request, json_t **result);

/*
 * Input, for `connect` or a call that has `stream_input: true`. A write takes as many bytes as
 * there is room for, and returns that count. Room comes back in sandboxd_process() as the sandbox
 * takes the bytes, and there is none once the input or the call has ended. If the daemon refuses
 * any input, the call is cancelled and ends with that error.
 */
size_t sandboxd_request_room(const struct sandboxd_request *request);
size_t sandboxd_request_write(struct sandboxd_request *request, const void *data, size_t size);
void sandboxd_request_end_input(struct sandboxd_request *request);

/* Asks the daemon to end the call. Its answer still comes, and says whether that was in time. */
void sandboxd_request_cancel(struct sandboxd_request *request);

/* Accepts NULL. A call that is still in flight is cancelled, and its callback never runs again. */
void sandboxd_request_free(struct sandboxd_request *request);

#ifdef __cplusplus
}
#endif

#endif
