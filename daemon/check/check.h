/* `sandboxd --check`: whether a daemon started with the same flags, by this user, could serve. */
#pragma once

#include "daemon/config/config.h"

/* Prints what it finds on standard output. It is safe beside a running daemon. */
bool check_run(const struct config_flags *flags);
