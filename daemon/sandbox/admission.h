/*
 * The limits on the number of sandboxes, and the queue of creates that wait for room. The queue is
 * in order of arrival, but a caller who is at their own limit holds nobody else up.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/config/config.h"

/*
 * An id is free as soon as its sandbox is cleaned up, but the container takes a while to go. A user
 * who has this many on their way out waits, so that the engine's backlog has a bound.
 */
#define MAX_LEAVING_PER_USER 1024

struct task_counts {
    size_t active;     /* a current sandbox that is not queued */
    size_t leaving;    /* all but its current sandbox, and one more for a purge */
    size_t removing;   /* those of them that are ending, and are not stuck */
    size_t connecting; /* a current one that has a container, and will soon be ready or lost */
};

/* All zeros, but for `config`, is an empty one. */
struct admission {
    const struct config *config;
    struct task_counts total;
    void *shares;     /* a tree, by caller */
    void *candidates; /* a tree, by arrival: each caller's first in line, unless it was refused */
    uint64_t arrivals;
};

/* What one caller has, and waits for. */
struct share {
    const struct caller *owner;
    size_t ticket_count;
    struct task_counts counts;
    TAILQ_HEAD(, ticket) queue;
};

/* One task's part in it. Starts as zeros, but for `owner`. */
struct ticket {
    const struct caller *owner;
    struct share *share;
    struct task_counts counts;
    uint64_t arrival; /* 0 unless it is in the queue */
    TAILQ_ENTRY(ticket) entry;
};

void admission_add(struct admission *admission, struct ticket *ticket);
void admission_remove(struct admission *admission, struct ticket *ticket);

/* Call it after each change to the task, and for each that is queued when the limits change. */
void admission_update(struct admission *admission, struct ticket *ticket, struct task_counts counts,
                      bool queued);

/* `capacity` if its owner may not have one more sandbox now. */
struct error *admission_check(const struct admission *admission, const struct ticket *ticket)
    MUST_USE;

/* The first in the queue for which there is room, or NULL. */
struct ticket *admission_next(struct admission *admission);
