/* One client of a sandbox's proxy: its request is read, judged, and then joined, relayed or
 * refused. */
#pragma once

#include "daemon/container/channel.h"
#include "daemon/net/resolver.h"
#include "daemon/settings/host_pattern.h"
#include "daemon/tunnel/egress.h"

struct proxy_connection;

/* Only `closed` may free the connection, and it must. */
struct proxy_connection_handler {
    /* The client has sent its first bytes, or has left: serve it, or turn it away. */
    void (*heard)(void *context);
    bool (*admits_host)(void *context, const struct destination *destination);
    bool (*admits_address)(void *context, const struct destination *destination,
                           const struct in6_addr *address);
    /* Once for a request that was understood. `route` and `refusal`, the reason, may be NULL. */
    void (*judged)(void *context, const struct destination *destination, const char *route,
                   const char *refusal);
    void (*closed)(void *context);
};

/* Waits for a client of the guest's listener. NULL if the channel has no stream to give. */
struct proxy_connection *proxy_connection_open(const struct egress *egress, struct channel *channel,
                                               const struct proxy_connection_handler *handler,
                                               void *context);
void proxy_connection_free(struct proxy_connection *connection);

/* It is known to have a client, whose time to send a request starts now. */
void proxy_connection_serve(struct proxy_connection *connection);

/* The same, for a client that is to be told that there are too many. */
void proxy_connection_turn_away(struct proxy_connection *connection);

/* Asks the handler again about the host and the addresses that it leads to, or is about to. */
bool proxy_connection_is_admitted(const struct proxy_connection *connection);
