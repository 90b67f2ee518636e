#include "daemon/base/delay.h"

#include <stdlib.h>
#include <time.h>

struct delay {
    struct job job;
    struct event *timer;
    delay_fn *done;
    void *context;
};

static void delay_free(struct job *job)
{
    struct delay *delay = (struct delay *)job;

    event_free(delay->timer);
    free(delay);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct delay *delay = context;

    (void)fd, (void)what;
    delay->done(delay->context);
    delay_free(&delay->job);
}

struct job *delay_start(struct event_base *base, double seconds, delay_fn *done, void *context)
{
    struct delay *delay = xmalloc(sizeof(*delay));
    struct timeval interval = {.tv_sec = (time_t)seconds};

    interval.tv_usec = (suseconds_t)((seconds - (double)interval.tv_sec) * 1e6);
    *delay =
        (struct delay){{delay_free}, xcheck(evtimer_new(base, on_timer, delay)), done, context};
    evtimer_add(delay->timer, &interval);
    return &delay->job;
}
