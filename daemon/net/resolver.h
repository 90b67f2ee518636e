/*
 * Resolves names as the system does, with getaddrinfo() on a few threads.
 *
 * Each sandbox has a resolver of its own, so that names that are slow to resolve delay no other.
 */
#pragma once

#include <event2/event.h>
#include <netinet/in.h>

#define RESOLVER_MAX_ADDRESSES 16

struct resolver;
struct lookup;

/* In the order to try them. IPv4 addresses are in their mapped form. */
struct addresses {
    struct in6_addr items[RESOLVER_MAX_ADDRESSES];
    size_t count;
};

/* The lookup is over, and must not be cancelled. `problem` is NULL if there are addresses. */
typedef void lookup_done_fn(void *context, const struct addresses *addresses, const char *problem);

struct resolver *resolver_new(struct event_base *base);

/* Its lookups must be over or cancelled. It does not wait for their threads. */
void resolver_free(struct resolver *resolver);

/* `host` is a name or an address, with or without brackets. */
struct lookup *lookup_start(struct resolver *resolver, const char *host, lookup_done_fn *done,
                            void *context);
void lookup_cancel(struct lookup *lookup); /* accepts NULL */
