/* Finding the daemon's socket. */
#pragma once

#include "client/lib/sandboxd.h"

#pragma GCC visibility push(hidden)

/* Connects where sandboxd_connect() says. The caller owns `*fd`. */
struct sandboxd_error *sandboxd_dial(const char *path, int *fd);

#pragma GCC visibility pop
