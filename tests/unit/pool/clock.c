#include "tests/unit/pool/clock.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "daemon/base/timer.h"
#include "protocol/memory.h"

/* The linker chooses these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(timer_set) __wrap_timer_set;
__typeof__(timer_clear) __wrap_timer_clear, __real_timer_clear;
__typeof__(timer_free) __wrap_timer_free, __real_timer_free;
__typeof__(timer_now) __wrap_timer_now, __wrap_timer_wall_clock;

struct deadline {
    struct timer *timer;
    double at;
    TAILQ_ENTRY(deadline) entry;
};

static TAILQ_HEAD(, deadline) deadlines = TAILQ_HEAD_INITIALIZER(deadlines);
static double now = 1e9;

void __wrap_timer_clear(struct timer *timer)
{
    struct deadline *deadline;

    __real_timer_clear(timer);
    TAILQ_FOREACH(deadline, &deadlines, entry)
        if (deadline->timer == timer)
            break;
    if (deadline)
        TAILQ_REMOVE(&deadlines, deadline, entry);
    free(deadline);
}

void __wrap_timer_set(struct timer *timer, double seconds)
{
    struct deadline *deadline = xmalloc(sizeof(*deadline));

    __wrap_timer_clear(timer);
    *deadline = (struct deadline){timer, now + seconds};
    TAILQ_INSERT_TAIL(&deadlines, deadline, entry);
}

void __wrap_timer_free(struct timer *timer)
{
    if (timer)
        __wrap_timer_clear(timer);
    __real_timer_free(timer);
}

double __wrap_timer_now(void)
{
    return now;
}

double __wrap_timer_wall_clock(void)
{
    return now;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void clock_advance(double seconds)
{
    now += seconds;
    for (struct deadline *deadline = TAILQ_FIRST(&deadlines), *next; deadline; deadline = next) {
        next = TAILQ_NEXT(deadline, entry);
        if (deadline->at > now)
            continue;
        timer_wake(deadline->timer);
        TAILQ_REMOVE(&deadlines, deadline, entry);
        free(deadline);
    }
}
