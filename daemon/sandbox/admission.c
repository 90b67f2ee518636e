#include "daemon/sandbox/admission.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

static int compare_shares(const void *a, const void *b)
{
    return caller_compare(((const struct share *)a)->owner, ((const struct share *)b)->owner);
}

static int compare_arrivals(const void *a, const void *b)
{
    const struct ticket *left = a, *right = b;

    return (left->arrival > right->arrival) - (left->arrival < right->arrival);
}

void admission_add(struct admission *admission, struct ticket *ticket)
{
    struct share **found =
        tfind(&(struct share){ticket->owner}, &admission->shares, compare_shares);

    ticket->share = found ? *found : xcalloc(1, sizeof(struct share));
    if (ticket->share->ticket_count++ > 0)
        return;
    ticket->share->owner = caller_ref(ticket->owner);
    TAILQ_INIT(&ticket->share->queue);
    xcheck(tsearch(ticket->share, &admission->shares, compare_shares));
}

void admission_remove(struct admission *admission, struct ticket *ticket)
{
    admission_update(admission, ticket, (struct task_counts){0}, false);
    if (--ticket->share->ticket_count > 0)
        return;
    tdelete(ticket->share, &admission->shares, compare_shares);
    caller_unref(ticket->share->owner);
    free(ticket->share);
}

static void adjust(struct task_counts *sum, struct task_counts before, struct task_counts after)
{
    sum->active += after.active - before.active;
    sum->leaving += after.leaving - before.leaving;
    sum->removing += after.removing - before.removing;
    sum->connecting += after.connecting - before.connecting;
}

void admission_update(struct admission *admission, struct ticket *ticket, struct task_counts counts,
                      bool queued)
{
    struct share *share = ticket->share;

    adjust(&admission->total, ticket->counts, counts);
    adjust(&share->counts, ticket->counts, counts);
    ticket->counts = counts;
    if (queued && !ticket->arrival) {
        ticket->arrival = ++admission->arrivals;
        TAILQ_INSERT_TAIL(&share->queue, ticket, entry);
    } else if (!queued && ticket->arrival) {
        tdelete(ticket, &admission->candidates, compare_arrivals);
        TAILQ_REMOVE(&share->queue, ticket, entry);
        ticket->arrival = 0;
    }
    if (!TAILQ_EMPTY(&share->queue))
        xcheck(tsearch(TAILQ_FIRST(&share->queue), &admission->candidates, compare_arrivals));
}

struct error *admission_check(const struct admission *admission, const struct ticket *ticket)
{
    struct task_counts own = ticket->share->counts;
    uint64_t share = policy_max_sandboxes(admission->config->policy, ticket->owner);

    if (admission->total.active >= admission->config->max_sandboxes)
        return error_new(ERROR_CAPACITY,
                         "the daemon holds its max_sandboxes of %" PRIu64 "; clean one up, or pass "
                         "queue: true to wait",
                         admission->config->max_sandboxes);
    if (own.active >= share)
        return error_new(ERROR_CAPACITY,
                         "you hold your max_sandboxes_per_user of %" PRIu64 "; clean one up, or "
                         "pass queue: true to wait",
                         share);
    if (own.leaving >= MAX_LEAVING_PER_USER)
        return error_new(ERROR_CAPACITY,
                         "%zu of your sandboxes are still being removed; try again later, or pass "
                         "queue: true to wait",
                         own.leaving);
    return NULL;
}

/* tfind() has no way to ask for the least. This leads it there, and notes each node on the way. */
static int go_left(const void *least, const void *ticket)
{
    *(const void **)least = ticket;
    return -1;
}

/* One that is refused stays out until its owner's counts change, so each change costs one look. */
struct ticket *admission_next(struct admission *admission)
{
    while (admission->candidates && admission->total.active < admission->config->max_sandboxes) {
        void *first = NULL;

        tfind(&first, &admission->candidates, go_left);
        AUTO_ERROR struct error *full = admission_check(admission, first);
        if (!full)
            return first;
        tdelete(first, &admission->candidates, compare_arrivals);
    }
    return NULL;
}
