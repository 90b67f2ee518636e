/* Hands what has come from the daemon to the request that it concerns. */
#pragma once

#include "client/lib/client.h"

#pragma GCC visibility push(hidden)

/* A line that makes no sense fails the client. */
void sandboxd_dispatch(struct sandboxd *client);

#pragma GCC visibility pop
