#include "daemon/rpc/hangups.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "protocol/memory.h"

#define HANGUPS_PER_TURN 64

/* An epoll set of its own, whose members ask for no event: a hang-up is reported regardless. */
struct hangups {
    int epoll;
    struct event *ready;
};

static void on_ready(evutil_socket_t epoll, short what, void *context)
{
    struct epoll_event events[HANGUPS_PER_TURN];
    int count = epoll_wait(epoll, events, HANGUPS_PER_TURN, 0);

    (void)what;
    (void)context;
    for (int i = 0; i < count; i++) {
        const struct hangup_watch *watch = events[i].data.ptr;

        watch->closed(watch->owner);
    }
}

struct hangups *hangups_new(struct event_base *base)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);

    if (epoll < 0)
        return NULL;

    struct hangups *hangups = xmalloc(sizeof(*hangups));

    hangups->epoll = epoll;
    hangups->ready = xcheck(event_new(base, epoll, EV_READ | EV_PERSIST, on_ready, NULL));
    event_add(hangups->ready, NULL);
    return hangups;
}

void hangups_free(struct hangups *hangups)
{
    if (!hangups)
        return;
    event_free(hangups->ready);
    close(hangups->epoll);
    free(hangups);
}

bool hangups_watch(struct hangups *hangups, int fd, struct hangup_watch *watch)
{
    struct epoll_event event = {.events = EPOLLONESHOT, .data.ptr = watch};

    return epoll_ctl(hangups->epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

void hangups_forget(struct hangups *hangups, int fd)
{
    epoll_ctl(hangups->epoll, EPOLL_CTL_DEL, fd, NULL);
}

bool hangups_check(int fd)
{
    struct pollfd probe = {.fd = fd};

    return poll(&probe, 1, 0) > 0;
}
