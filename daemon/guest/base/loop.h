/*
 * PID 1's event loop. Watches, timers and deferred calls are embedded in their owners, who fill in
 * the first fields, zero the rest, and stop them (twice is harmless) before freeing them.
 */
#pragma once

#include <stdint.h>
#include <sys/epoll.h>

#include "daemon/guest/base/list.h"
#include "protocol/memory.h"

/* Times are microseconds on the monotonic clock. */
#define MILLISECOND UINT64_C(1000)
#define SECOND (1000 * MILLISECOND)

typedef void loop_fn(void *context);

struct watch {
    loop_fn *ready;
    void *context;
    int fd;
    bool active;
};

struct timer {
    loop_fn *fire;
    void *context;
    uint64_t due;
    struct list link;
};

/* Work that runs once, after this turn's events, however often it was asked for. */
struct deferred {
    loop_fn *run;
    void *context;
    struct list link;
};

struct loop *loop_new(void);
void loop_turn(struct loop *loop);
uint64_t loop_now(void);

bool loop_watch(struct loop *loop, struct watch *watch, uint32_t events) MUST_USE;
void loop_unwatch(struct loop *loop, struct watch *watch);
void loop_close(struct loop *loop, struct watch *watch); /* also closes `fd`, and leaves -1 */

void loop_set_timer(struct loop *loop, struct timer *timer, uint64_t due);
bool loop_timer_is_set(const struct timer *timer);
void loop_stop_timer(struct timer *timer);

/* What a deferred call defers runs in the next turn, so that none can starve the channel. */
void loop_defer(struct loop *loop, struct deferred *item);
void loop_stop_deferred(struct deferred *item);
