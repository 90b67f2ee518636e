/* Opening a TCP connection, and the waits of its handshakes. A deadline is in milliseconds. */
#pragma once

#include <stdint.h>

#include "client/lib/url.h"

#pragma GCC visibility push(hidden)

int64_t sandboxd_tcp_deadline(int seconds);

/* Returns 0, or an errno such as ETIMEDOUT. */
int sandboxd_tcp_await(int fd, short events, int64_t deadline);

/* The caller owns `*fd`, which does not block. */
struct sandboxd_error *sandboxd_tcp_connect(const struct sandboxd_url *url, int64_t deadline,
                                            int *fd);

/* For an errno that came before the connection was ready. */
struct sandboxd_error *sandboxd_tcp_error(const struct sandboxd_url *url, int cause);

#pragma GCC visibility pop
