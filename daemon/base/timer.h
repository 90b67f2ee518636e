/* A callback that runs from the event loop, on its next turn or after a delay. */
#pragma once

#include <event2/event.h>

struct timer;

struct timer *timer_new(struct event_base *base, void (*fire)(void *context), void *context);
void timer_free(struct timer *timer); /* accepts NULL; may be called from `fire` */

/* Fires once before the loop next waits, however often this is called until then. */
void timer_wake(struct timer *timer);

/* Fires after `seconds`, in place of any earlier setting. */
void timer_set(struct timer *timer, double seconds);
void timer_clear(struct timer *timer);

/* Seconds on a clock that never goes back. */
double timer_now(void);

/* Seconds since the epoch. */
double timer_wall_clock(void);
