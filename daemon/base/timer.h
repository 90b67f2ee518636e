/* A callback that runs from the event loop, on its next turn or after a delay. */
#pragma once

#include <event2/event.h>

struct alarm;

struct alarm *alarm_new(struct event_base *base, void (*ring)(void *context), void *context);
void alarm_free(struct alarm *alarm); /* accepts NULL; may be called from `ring` */

/* Rings once before the loop next waits, however often this is called until then. */
void alarm_wake(struct alarm *alarm);

/* Rings after `seconds`, in place of any earlier setting. */
void alarm_set(struct alarm *alarm, double seconds);
void alarm_clear(struct alarm *alarm);

/* Seconds on a clock that never goes back. */
double alarm_clock(void);

/* Seconds since the epoch. */
double alarm_wall_clock(void);
