/* The bytes of a connection to a gateway, through TLS if its URL says so. */
#pragma once

#include "client/lib/queue.h"
#include "client/lib/url.h"

#pragma GCC visibility push(hidden)

/* A new one is all zeros but for `libraries`, and an `fd` of -1. It must not move. */
struct sandboxd_stream {
    const struct sandboxd_libraries *libraries;
    int fd;
    gnutls_certificate_credentials_t authorities;
    gnutls_session_t tls;
    struct sandboxd_queue unsent;
    struct sandboxd_queue unread;
};

/* `ca_file` takes the place of the system's authorities, unless it is NULL. */
struct sandboxd_error *sandboxd_stream_open(struct sandboxd_stream *stream,
                                            const struct sandboxd_url *url, const char *ca_file,
                                            int64_t deadline);

/* It says no goodbye, so that a forked child does not end its parent's connection. */
void sandboxd_stream_close(struct sandboxd_stream *stream);

/* Adds to `unsent`. False without memory. */
bool sandboxd_stream_write(struct sandboxd_stream *stream, const char *data, size_t size);

/* Sends what the socket takes, and says whether that was anything. A failure shows in a read. */
bool sandboxd_stream_flush(struct sandboxd_stream *stream);

/* Adds a bounded amount to `unread`, even if it then fails. Returns an errno: EPIPE at the end. */
int sandboxd_stream_read(struct sandboxd_stream *stream);

/* For a handshake: flushes, and waits until there may be more to read. Returns 0 or an errno. */
int sandboxd_stream_await(struct sandboxd_stream *stream, int64_t deadline);

#pragma GCC visibility pop
