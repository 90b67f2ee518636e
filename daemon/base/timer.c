#include "daemon/base/timer.h"

#include <stdlib.h>
#include <time.h>

#include "protocol/memory.h"

struct timer {
    struct event *event;
    void (*fire)(void *context);
    void *context;
};

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct timer *timer = context;

    (void)fd;
    (void)what;
    timer->fire(timer->context);
}

struct timer *timer_new(struct event_base *base, void (*fire)(void *context), void *context)
{
    struct timer *timer = xmalloc(sizeof(*timer));

    *timer = (struct timer){xcheck(evtimer_new(base, on_event, timer)), fire, context};
    return timer;
}

void timer_free(struct timer *timer)
{
    if (!timer)
        return;
    event_free(timer->event);
    free(timer);
}

void timer_wake(struct timer *timer)
{
    event_active(timer->event, EV_TIMEOUT, 0);
}

void timer_set(struct timer *timer, double seconds)
{
    struct timeval delay = {0};

    if (seconds > 0) {
        delay.tv_sec = (time_t)seconds;
        delay.tv_usec = (suseconds_t)((seconds - (double)delay.tv_sec) * 1e6);
    }
    evtimer_add(timer->event, &delay);
}

void timer_clear(struct timer *timer)
{
    evtimer_del(timer->event);
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double timer_now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

double timer_wall_clock(void)
{
    return seconds_on(CLOCK_REALTIME);
}
