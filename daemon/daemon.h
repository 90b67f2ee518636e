/* The daemon's run: it starts the pool and the server, and acts on signals. */
#pragma once

#include "daemon/config/config.h"

/* Returns after SIGTERM or SIGINT, or with the reason why it could not start. */
struct error *daemon_run(const struct config_flags *flags) MUST_USE;
