/* The gateway's start, signals and stop. */
#pragma once

#include "protocol/error.h"

struct gateway_flags {
    const char *socket;
    const char *listen;
    const char *certificate; /* or NULL, and then so is `key` */
    const char *key;
    bool is_insecure;
    size_t max_connections;
    double timeout;
};

/* Serves until SIGTERM or SIGINT. */
struct error *gateway_run(const struct gateway_flags *flags) MUST_USE;
