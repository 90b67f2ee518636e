/* A call's deadline. Only a deferred call needs a timer. */
#include <math.h>

#include "daemon/base/timer.h"
#include "daemon/rpc/call_private.h"

#define MICROSECONDS 1000000

static double seconds_left(const struct call *call)
{
    return call->deadline.arrival + call->deadline.timeout - timer_now();
}

/* libevent counts from a coarse, cached time, so its timer can come early. */
static void on_timer(evutil_socket_t fd, short events, void *context)
{
    struct call *call = context;

    (void)fd;
    (void)events;
    if (seconds_left(call) > 0)
        call_deadline_arm(call);
    else
        call_interrupt(call, CALL_DEADLINE);
}

void call_deadline_start(struct call *call)
{
    double usual = call->method->timeout > 0 ? call->method->timeout : METHOD_DEFAULT_TIMEOUT;

    call->deadline.arrival = timer_now();
    call->deadline.timeout =
        call->method->passes_timeout_on ? usual : call_seconds(call, "timeout", usual);
}

void call_deadline_arm(struct call *call)
{
    if (!call->handler || call->is_interrupted || call->deadline.timeout == 0) {
        call_deadline_clear(call);
        return;
    }

    int64_t left = (int64_t)ceil(fmax(seconds_left(call), 0) * MICROSECONDS);

    if (!call->deadline.timer)
        call->deadline.timer = xcheck(evtimer_new(call->list->options.base, on_timer, call));
    evtimer_add(call->deadline.timer,
                (&(struct timeval){left / MICROSECONDS, left % MICROSECONDS}));
}

void call_deadline_clear(struct call *call)
{
    if (call->deadline.timer)
        event_free(TAKE(call->deadline.timer));
}

double call_deadline_elapsed(const struct call *call)
{
    return timer_now() - call->deadline.arrival;
}

void call_set_default_timeout(struct call *call, double seconds)
{
    if (call_has(call, "timeout"))
        return;
    call->deadline.timeout = seconds;
    call_deadline_arm(call);
}
