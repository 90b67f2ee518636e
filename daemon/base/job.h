/*
 * Asynchronous work that can be cancelled. A job ends with exactly one callback from the event
 * loop, unless it is cancelled first, and is gone once that callback runs.
 */
#pragma once

#include "protocol/error.h"

struct job {
    void (*cancel)(struct job *job);
};

typedef void job_done_fn(void *context, const struct error *error);

/* No callback follows. Accepts NULL. */
void job_cancel(struct job *job);

/* A job that runs other jobs, one after another. It is the first member of a larger struct. */
struct chain {
    struct job job;
    struct job *step;  /* the one in progress, which is cancelled with the chain */
    job_done_fn *done; /* for chain_finish(); a chain that has a result keeps its own callback */
    void *context;
    void (*clear)(void *chain); /* frees what the larger struct holds; or NULL */
    char **strings;             /* from chain_own() */
    size_t string_count;
};

/* Allocates the larger struct, of `size` bytes, as zeros. It is the `owner` below. */
void *chain_new(size_t size, void (*clear)(void *chain), job_done_fn *done, void *context);

/* Has the allocated `text`, which may be NULL, freed with the chain. Returns it. */
char *chain_own(void *owner, char *text);

/* Frees a chain whose last step has ended, and which has called back. */
void chain_free(void *owner);

/* Calls `done`, and frees the chain. It can itself be the last step's callback. */
job_done_fn chain_finish;
