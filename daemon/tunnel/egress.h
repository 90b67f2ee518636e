/* What the connections to one sandbox's proxy share, and how they refuse a client. */
#pragma once

#include "daemon/base/blocking_job.h"
#include "daemon/config/config.h"
#include "daemon/state/lease.h"
#include "daemon/tunnel/outbound.h"
#include "daemon/tunnel/tunnel.h"

/* It outlives them. `lease` and `config` may change whenever the loop runs. */
struct egress {
    struct event_base *base;
    const struct lease *lease;
    const struct config *config;
    struct blocking_pool *lookups; /* its own, so that slow names delay no other sandbox */
    struct outbound *outbound;
    uint16_t port; /* on which the guest listens */
};

enum egress_status {
    STATUS_BAD_REQUEST = 400,
    STATUS_FORBIDDEN = 403,
    STATUS_METHOD_NOT_ALLOWED = 405,
    STATUS_REQUEST_TIMEOUT = 408,
    STATUS_HEAD_TOO_LARGE = 431,
    STATUS_BAD_GATEWAY = 502,
    STATUS_UNAVAILABLE = 503,
    STATUS_GATEWAY_TIMEOUT = 504,
};

/* Sends the tunnel's last reply. `sentence` is one line. */
void egress_refuse(struct tunnel *tunnel, enum egress_status status, const char *sentence);
