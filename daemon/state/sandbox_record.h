/* The stored form of a lease and its container. Every later release must read it. */
#pragma once

#include "daemon/state/container_info.h"
#include "daemon/state/lease.h"

#define RECORD_VERSION 1

/* A new object. It holds the names of `env`, and never the values. */
json_t *record_to_json(const struct lease *lease, const struct container_info *info);

/* Fills in both, or neither. A record of a later version is `unsupported`. */
struct error *record_from_json(json_t *record, struct lease *lease, struct container_info *info)
    MUST_USE;
