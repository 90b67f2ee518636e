/* Destinations: `example.org`, `*.example.com`, `host:8443`, `10.0.0.1`, `[::1]:8080`. */
#pragma once

#include "daemon/settings/value.h"

#define HOST_PATTERN_MAX_HOST 253

/* One host, in canonical form, and its port. An IPv6 address is in brackets. */
struct destination {
    char host[HOST_PATTERN_MAX_HOST + 1];
    uint16_t port;
};

extern const struct value_kind host_pattern_list;

/* The same, where the host may also be `*` alone. */
extern const struct value_kind host_pattern_policy_list;

/* Whether one of the canonical `patterns` admits every destination that `pattern` does. */
bool host_pattern_covered(const json_t *patterns, const char *pattern);

/* Reads `HOST[:PORT]`, with no wildcard. If `default_port` is 0, the port must be there. */
bool host_pattern_read_destination(const char *text, uint16_t default_port,
                                   struct destination *destination);

bool host_pattern_admits(const json_t *patterns, const struct destination *destination);

/* Whether one of `patterns` is for exactly this canonical host, with any port. */
bool host_pattern_names(const json_t *patterns, const char *host);
