/* The values of `forward_env`: from the daemon's environment, else from its `env_file`. */
#pragma once

#include "protocol/error.h"

/*
 * Makes a new object of those `names` that have a value now. `env_file` may be NULL, and is read
 * only if it is needed. No error quotes a value.
 */
struct error *forward_variables(const char *env_file, const json_t *names, json_t **variables)
    MUST_USE;
