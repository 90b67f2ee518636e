/* Resolves names as the system does, with getaddrinfo() on a thread. */
#pragma once

#include <netinet/in.h>

#include "daemon/base/blocking_job.h"

#define RESOLVER_MAX_ADDRESSES 16

/* In the order to try them. IPv4 addresses are in their mapped form. */
struct addresses {
    struct in6_addr items[RESOLVER_MAX_ADDRESSES];
    size_t count;
};

/* `host` is a name or an address, with or without brackets. */
struct job *resolver_start(struct blocking_pool *pool, const char *host, blocking_job_done_fn *done,
                           void *context);

/* What that job's result holds. */
struct addresses resolver_addresses(const json_t *result);
