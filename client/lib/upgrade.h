/* The HTTP request that shows the key, and makes a stream a WebSocket. */
#pragma once

#include "client/lib/stream.h"

#pragma GCC visibility push(hidden)

/*
 * Leaves what came behind the response in `unread`. `*timeout` is the seconds for which the gateway
 * bears with a silent client, or 0 if it does not say.
 */
struct sandboxd_error *sandboxd_upgrade(struct sandboxd_stream *stream,
                                        const struct sandboxd_url *url, const char *key,
                                        int64_t deadline, long *timeout);

#pragma GCC visibility pop
