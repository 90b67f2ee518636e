/*
 * Work that may block, done off the loop: on a thread, which is cheap, or in a forked copy of the
 * daemon, which can be killed. Either sends its outcome back as JSON through a pipe.
 */
#pragma once

#include <event2/event.h>

#include "daemon/base/job.h"

/* A thread cannot be interrupted, so it counts until it ends, even if its job is over. */
#define BLOCKING_POOL_MAX_THREADS 4

/* Work that can hang for the same reason shares a pool, and so delays no other work. */
struct blocking_pool;

/* `result` may be left NULL. */
typedef struct error *blocking_work_fn(const void *argument, json_t **result);
typedef void blocking_job_done_fn(void *context, const struct error *error, const json_t *result);

struct blocking_job_options {
    blocking_work_fn *work;
    const void *argument; /* as it is when the job starts */
    double seconds;       /* past them the error is `deadline_exceeded`; 0 is never */
    int output;           /* becomes the child's standard output, unless it is 0 */
    bool lasting;         /* if the work succeeds, the processes that it started run on */
    int input;            /* as `output`, for its standard input */
};

/* From here on the kernel reaps the daemon's children, so none can be waited for. */
struct blocking_pool *blocking_pool_new(struct event_base *base);

/* Every job must have ended or been cancelled. It does not wait for threads. */
void blocking_pool_free(struct blocking_pool *pool);

/*
 * Takes `argument`. The work gets a copy of it, and must touch nothing else of the daemon's. Work
 * on files names them in `files`, a constant, and fails with `deadline_exceeded` if they hang.
 */
struct job *blocking_job_thread(struct blocking_pool *pool, blocking_work_fn *work,
                                json_t *argument, const char *files, blocking_job_done_fn *done,
                                void *context);

/*
 * The child has one thread, the daemon's memory, and none of its descriptors. However the job ends,
 * the child and the processes that it started are killed.
 */
struct job *blocking_job_fork(struct blocking_pool *pool,
                              const struct blocking_job_options *options,
                              blocking_job_done_fn *done, void *context);
