/* Work that may block, such as reading a user's files, done in a forked copy of the daemon. */
#pragma once

#include "daemon/backend/backend.h"

struct errands;

struct errand_order {
    /* Runs in the child, which ends with it. `result` may be left NULL. */
    struct error *(*work)(const void *argument, json_t **result);
    const void *argument; /* as it is when the errand starts */
    int output;           /* becomes the child's standard output; -1 for none */
    double seconds;       /* past them the error is `deadline_exceeded`; 0 is never */
};

typedef void errand_done_fn(void *context, const struct error *error, const json_t *result);

struct errands *errands_new(struct event_base *base);

/* Every job must have ended or been cancelled. */
void errands_free(struct errands *errands);

/* However the job ends, the child and the programs that it started are killed. */
struct job *errand_start(struct errands *errands, const struct errand_order *order,
                         errand_done_fn *done, void *context);
