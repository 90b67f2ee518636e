/* Bytes in both directions on a socket, plain or through TLS, with back-pressure. */
#pragma once

#include <event2/event.h>
#include <gnutls/gnutls.h>

#include "protocol/buffer.h"

struct stream;

/* These come only from the loop, and may free the stream. */
struct stream_handler {
    void (*received)(void *context, struct bytes bytes);
    void (*drained)(void *context); /* it was full, and all of that has been sent */
    void (*closed)(void *context);  /* nothing more comes */
};

/* Borrows `fd`, which does not block, and `tls`, which is past its handshake or NULL. */
struct stream *stream_new(struct event_base *base, int fd, gnutls_session_t tls,
                          const struct stream_handler *handler, void *context);
void stream_free(struct stream *stream); /* accepts NULL */

/* Always takes the bytes, and sends them before the loop next waits. The caller stops while full.
 */
void stream_write(struct stream *stream, struct bytes bytes);
void stream_write_text(struct stream *stream, const char *text);
bool stream_is_full(const struct stream *stream);

/* Closes the writing side now. What the socket cannot take at once is lost. */
void stream_cut(struct stream *stream);

/* Closes the writing side, once all is sent. */
void stream_end(struct stream *stream);

void stream_set_paused(struct stream *stream, bool is_paused);
