/* Work that may block, such as reading a user's files, done in a forked copy of the daemon. */
#pragma once

#include "daemon/backend/backend.h"

struct blocking_pool;

struct blocking_job_options {
    /* Runs in the child, which ends with it. `result` may be left NULL. */
    struct error *(*work)(const void *argument, json_t **result);
    const void *argument; /* as it is when the job starts */
    int output;           /* becomes the child's standard output; -1 for none */
    double seconds;       /* past them the error is `deadline_exceeded`; 0 is never */
};

typedef void blocking_job_done_fn(void *context, const struct error *error, const json_t *result);

struct blocking_pool *blocking_pool_new(struct event_base *base);

/* Every job must have ended or been cancelled. */
void blocking_pool_free(struct blocking_pool *pool);

/* However the job ends, the child and the programs that it started are killed. */
struct job *blocking_job_start(struct blocking_pool *pool,
                               const struct blocking_job_options *options,
                               blocking_job_done_fn *done, void *context);
