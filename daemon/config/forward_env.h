/* The values of `forward_env`: from the daemon's environment, else from its `env_file`. */
#pragma once

#include "daemon/base/blocking_job.h"

/*
 * Makes a new object of those `names` that have a value now. `env_file` may be NULL, and is read
 * only if it is needed. No error quotes a value.
 */
struct error *forward_variables(const char *env_file, const json_t *names, json_t **variables)
    MUST_USE;

/* The same, off the loop. There is no job, but NULL, if `env_file` is not needed. */
struct job *forward_variables_start(struct blocking_pool *pool, const char *env_file,
                                    const json_t *names, blocking_job_done_fn *done, void *context);
