/* Finding the daemon's socket or its gateway. */
#pragma once

#include "client/lib/transport.h"

#pragma GCC visibility push(hidden)

/* From the environment. NULL if there is none. */
struct sandboxd_error *sandboxd_dial_find_key(const char **key);

/* Connects a new transport where sandboxd_connect() says. Only a gateway is shown `key`. */
struct sandboxd_error *sandboxd_dial(const char *path, const char *key,
                                     struct sandboxd_transport *transport);

#pragma GCC visibility pop
