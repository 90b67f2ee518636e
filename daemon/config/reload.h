/* Reading the configuration again, in a daemon that runs. */
#pragma once

#include "daemon/config/config.h"

/*
 * Puts the file's profiles, policy and whatever else can change into `config`, or on an error,
 * only `reload_problem`. Pointers to its profiles do not survive this. `stale` is called with each
 * key that has changed but needs a restart.
 */
struct error *reload_config(struct config *config, const struct config_flags *flags,
                            void (*stale)(const char *key)) MUST_USE;
