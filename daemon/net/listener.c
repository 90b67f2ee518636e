#include "daemon/net/listener.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/log.h"

#define ACCEPTS_PER_TURN 32
#define REST_MICROSECONDS 100000

struct listener {
    int fd;
    void (*accepted)(void *owner, int fd);
    void *owner;
    struct event *readable;
    struct event *rested;
    bool is_failing; /* and the log has been told */
};

/* The client stays in the backlog, and the socket ready, so trying again at once would spin. */
static void rest(struct listener *listener, int error)
{
    if (!listener->is_failing)
        log_warning("new connections must wait, because they cannot be accepted: %s",
                    strerror(error));
    listener->is_failing = true;
    event_del(listener->readable);
    event_add(listener->rested, &(struct timeval){.tv_usec = REST_MICROSECONDS});
}

static void on_rested(evutil_socket_t fd, short what, void *context)
{
    struct listener *listener = context;

    (void)fd;
    (void)what;
    event_add(listener->readable, NULL);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct listener *listener = context;

    (void)what;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int client = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (client < 0) {
            if (errno == EAGAIN)
                listener->is_failing = false;
            else if (errno != EINTR && errno != ECONNABORTED)
                rest(listener, errno);
            return;
        }
        listener->accepted(listener->owner, client);
    }
}

struct listener *listener_new(struct event_base *base, int fd,
                              void (*accepted)(void *owner, int fd), void *owner)
{
    struct listener *listener = xmalloc(sizeof(*listener));

    *listener = (struct listener){fd, accepted, owner};
    listener->readable = xcheck(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, listener));
    listener->rested = xcheck(evtimer_new(base, on_rested, listener));
    evutil_make_socket_nonblocking(fd);
    event_add(listener->readable, NULL);
    return listener;
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    event_free(listener->readable);
    event_free(listener->rested);
    close(listener->fd);
    free(listener);
}
