/*
 * A TCP connection in a sandbox, joined to a socket of the daemon's, with back-pressure and
 * half-close in both directions.
 */
#pragma once

#include "daemon/container/channel.h"
#include "protocol/error.h"

struct tunnel;

/* The first two may free the tunnel. */
struct tunnel_handler {
    /* Optional: more of the guest's bytes, or their end, have come while it has no socket. */
    void (*arrived)(void *context);
    /* Both directions are over, or one has failed. `error` is the guest's reason, or NULL. */
    void (*closed)(void *context, const struct error *error);
    /* Optional, and may not free it: replies that had to wait have all been sent. */
    void (*drained)(void *context);
};

/*
 * `request` is an OPERATION_CONNECT or OPERATION_ACCEPT. NULL if the channel has no stream to give.
 * If the channel ends, the tunnel falls silent, and remains its owner's to free.
 */
struct tunnel *tunnel_open(struct event_base *base, struct channel *channel, struct bytes request,
                           const struct tunnel_handler *handler, void *context);
void tunnel_free(struct tunnel *tunnel); /* accepts NULL */

/* Before it has a socket. */

/* What the guest has sent, which its credit bounds. Valid until the loop next runs. */
struct bytes tunnel_waiting(const struct tunnel *tunnel);
bool tunnel_guest_has_ended(const struct tunnel *tunnel);

/* Drops the first `size` that wait. Once none do, the guest may send more. */
void tunnel_consume(struct tunnel *tunnel, size_t size);

/* Puts `bytes` in the place of the first `size` that wait. */
void tunnel_rewrite(struct tunnel *tunnel, size_t size, struct bytes bytes);

/* The caller bounds what is unsent. After the `last`, the rest of the guest's bytes are discarded.
 */
void tunnel_reply(struct tunnel *tunnel, struct bytes bytes, bool last);
size_t tunnel_unsent(const struct tunnel *tunnel);

/* Takes `fd`, a connected socket that does not block, and passes on what waits. */
void tunnel_join(struct tunnel *tunnel, int fd);
