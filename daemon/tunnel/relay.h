/*
 * Serves a connection whose bytes must not be passed on: each request is taken apart, judged and
 * sent anew, and so is its reply. It serves routes, and plain HTTP through the upstream proxy,
 * which would obey a second request that followed the one that was judged.
 */
#pragma once

#include "daemon/tunnel/egress.h"

struct relay;

/* Only `closed` may free the relay, and it must. */
struct relay_handler {
    /* For each request to a route. `refusal` is why it was not sent, or else NULL. */
    void (*judged)(void *context, const struct destination *destination, const char *route,
                   const char *refusal);
    void (*closed)(void *context);
};

/*
 * Borrows all. `tunnel` has no socket, and a request waits in it. With `admitted`, that one request
 * goes there. Without, each must be for a route.
 */
struct relay *relay_new(const struct egress *egress, struct tunnel *tunnel,
                        const struct destination *admitted, const struct relay_handler *handler,
                        void *context);
void relay_free(struct relay *relay); /* accepts NULL */

/* Something has arrived in the tunnel, or it has drained. */
void relay_wake(struct relay *relay);
