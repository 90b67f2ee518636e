#include "daemon/base/timer.h"

#include <stdlib.h>
#include <time.h>

#include "protocol/memory.h"

struct alarm {
    struct event *event;
    void (*ring)(void *context);
    void *context;
};

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct alarm *alarm = context;

    (void)fd;
    (void)what;
    alarm->ring(alarm->context);
}

struct alarm *alarm_new(struct event_base *base, void (*ring)(void *context), void *context)
{
    struct alarm *alarm = xmalloc(sizeof(*alarm));

    *alarm = (struct alarm){xcheck(evtimer_new(base, on_event, alarm)), ring, context};
    return alarm;
}

void alarm_free(struct alarm *alarm)
{
    if (!alarm)
        return;
    event_free(alarm->event);
    free(alarm);
}

void alarm_wake(struct alarm *alarm)
{
    event_active(alarm->event, EV_TIMEOUT, 0);
}

void alarm_set(struct alarm *alarm, double seconds)
{
    struct timeval delay = {0};

    if (seconds > 0) {
        delay.tv_sec = (time_t)seconds;
        delay.tv_usec = (suseconds_t)((seconds - (double)delay.tv_sec) * 1e6);
    }
    evtimer_add(alarm->event, &delay);
}

void alarm_clear(struct alarm *alarm)
{
    evtimer_del(alarm->event);
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double alarm_clock(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

double alarm_wall_clock(void)
{
    return seconds_on(CLOCK_REALTIME);
}
