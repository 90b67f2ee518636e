/* The daemon's run: it starts the pool and the server, and stops them on a signal. */
#pragma once

#include "daemon/config/config.h"

/* Returns after SIGTERM or SIGINT, or with the reason why it could not start. */
struct error *daemon_run(const struct config *config) MUST_USE;
