/* In place of threads, so that a test decides the order of events: work succeeds in the next turn.
 */
#include <stdlib.h>

#include "daemon/base/timer.h"
#include "tests/unit/pool/rig.h"

struct turn {
    struct job job;
    struct timer *timer;
    blocking_job_done_fn *done;
    void *context;
};

static void cancel_turn(struct job *job)
{
    timer_free(((struct turn *)job)->timer);
    free(job);
}

static void on_turn(void *context)
{
    struct turn turn = *(struct turn *)context;

    cancel_turn(context);
    turn.done(turn.context, NULL, NULL);
}

/* The linker chooses this name. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(blocking_job_thread) __wrap_blocking_job_thread;

struct job *__wrap_blocking_job_thread(struct blocking_pool *pool, blocking_work_fn *work,
                                       json_t *argument, const char *files,
                                       blocking_job_done_fn *done, void *context)
{
    struct turn *turn = xmalloc(sizeof(*turn));

    (void)pool;
    (void)work;
    (void)files;
    json_decref(argument);
    *turn = (struct turn){{cancel_turn}, timer_new(rig.base, on_turn, turn), done, context};
    timer_wake(turn->timer);
    return &turn->job;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
