#include "daemon/guest/base/loop.h"

#include <errno.h>
#include <time.h>

#include "daemon/guest/base/failure.h"

#define EVENTS_PER_TURN 64
#define LONGEST_WAIT (3600 * SECOND)

struct loop {
    int epoll;
    struct list timers; /* soonest first */
    struct list deferred;
    struct epoll_event events[EVENTS_PER_TURN];
    int event_count;
};

struct loop *loop_new(void)
{
    struct loop *loop = xcalloc(1, sizeof(*loop));

    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (loop->epoll < 0)
        failure_fatal("cannot make an event loop");
    list_init(&loop->timers);
    list_init(&loop->deferred);
    return loop;
}

uint64_t loop_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec / 1000;
}

bool loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};

    if (!watch->active)
        watch->active = epoll_ctl(loop->epoll, EPOLL_CTL_ADD, watch->fd, &event) == 0;
    return watch->active;
}

void loop_unwatch(struct loop *loop, struct watch *watch)
{
    if (!watch->active)
        return;
    watch->active = false;
    /* Closing is not enough: a worker that is being started may still share the descriptor. */
    epoll_ctl(loop->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
    for (int i = 0; i < loop->event_count; i++)
        if (loop->events[i].data.ptr == watch)
            loop->events[i].data.ptr = NULL;
}

void loop_close(struct loop *loop, struct watch *watch)
{
    loop_unwatch(loop, watch);
    memory_close_at(&watch->fd);
}

void loop_set_timer(struct loop *loop, struct timer *timer, uint64_t due)
{
    list_remove(&timer->link);
    timer->due = due;

    struct list *later = loop->timers.next;
    while (later != &loop->timers && LIST_ITEM(later, struct timer, link)->due <= due)
        later = later->next;
    list_append(later, &timer->link);
}

bool loop_timer_is_set(const struct timer *timer)
{
    return list_linked(&timer->link);
}

void loop_stop_timer(struct timer *timer)
{
    list_remove(&timer->link);
}

void loop_defer(struct loop *loop, struct deferred *item)
{
    if (!list_linked(&item->link))
        list_append(&loop->deferred, &item->link);
}

void loop_stop_deferred(struct deferred *item)
{
    list_remove(&item->link);
}

static int milliseconds_to_wait(const struct loop *loop)
{
    if (!list_empty(&loop->deferred))
        return 0;
    if (list_empty(&loop->timers))
        return -1;

    uint64_t due = LIST_ITEM(loop->timers.next, struct timer, link)->due;
    uint64_t now = loop_now();
    uint64_t wait = due > now ? due - now : 0;
    return (int)(((wait < LONGEST_WAIT ? wait : LONGEST_WAIT) + MILLISECOND - 1) / MILLISECOND);
}

static void run_events(struct loop *loop)
{
    int count = epoll_wait(loop->epoll, loop->events, EVENTS_PER_TURN, milliseconds_to_wait(loop));

    if (count < 0 && errno != EINTR)
        failure_fatal("cannot wait for events");
    loop->event_count = count;
    for (int i = 0; i < count; i++) {
        struct watch *watch = loop->events[i].data.ptr;

        if (watch)
            watch->ready(watch->context);
    }
    loop->event_count = 0;
}

static void run_timers(struct loop *loop)
{
    uint64_t now = list_empty(&loop->timers) ? 0 : loop_now();

    while (!list_empty(&loop->timers)) {
        struct timer *timer = LIST_ITEM(loop->timers.next, struct timer, link);

        if (timer->due > now)
            return;
        list_remove(&timer->link);
        timer->fire(timer->context);
    }
}

static void run_deferred(struct loop *loop)
{
    struct list deferred;

    list_move(&deferred, &loop->deferred);
    while (!list_empty(&deferred)) {
        struct deferred *item = LIST_ITEM(deferred.next, struct deferred, link);

        list_remove(&item->link);
        item->run(item->context);
    }
}

void loop_turn(struct loop *loop)
{
    run_events(loop);
    run_timers(loop);
    run_deferred(loop);
}
