/* Destinations: `example.org`, `*.example.com`, `host:8443`, `10.0.0.1`, `[::1]:8080`. */
#pragma once

#include "daemon/config/value.h"

extern const struct value_kind host_pattern_list;

/* The same, where the host may also be `*` alone. */
extern const struct value_kind host_pattern_policy_list;

/* Whether one of the canonical `patterns` admits every destination that `pattern` does. */
bool host_pattern_covered(const json_t *patterns, const char *pattern);
