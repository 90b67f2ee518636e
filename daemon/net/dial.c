#include "daemon/net/dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "daemon/base/timer.h"
#include "protocol/memory.h"

/* How long an address may stay silent while there is another to try. */
#define ADDRESS_SECONDS 4

struct dial {
    struct event_base *base;
    struct addresses addresses;
    size_t tried;
    uint16_t port;
    int fd;
    int failure;
    struct event *settled;
    struct timer *next;
    dial_done_fn *done;
    void *context;
};

/* A host may have no IPv6 at all, so an IPv4 address gets a socket of its own family. */
static int begin_connecting(const struct in6_addr *address, uint16_t port)
{
    struct sockaddr_in6 ipv6 = {AF_INET6, htons(port), .sin6_addr = *address};
    struct sockaddr_in ipv4 = {AF_INET, htons(port), {address->s6_addr32[3]}};
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(address);
    AUTO_CLOSE int fd =
        socket(is_ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));

    int result = is_ipv4 ? connect(fd, (struct sockaddr *)&ipv4, sizeof(ipv4))
                         : connect(fd, (struct sockaddr *)&ipv6, sizeof(ipv6));
    return result == 0 || errno == EINPROGRESS ? TAKE_FD(fd) : -1;
}

static void on_settled(evutil_socket_t fd, short what, void *context)
{
    struct dial *dial = context;

    event_free(TAKE(dial->settled));
    if (what & EV_TIMEOUT)
        dial->failure = ETIMEDOUT;
    else if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &dial->failure, &(socklen_t){sizeof(int)}) < 0)
        dial->failure = errno;

    if (dial->failure)
        timer_wake(dial->next);
    else
        dial->done(dial->context, TAKE_FD(dial->fd), 0);
}

static void try_next(void *context)
{
    static const struct timeval patience = {.tv_sec = ADDRESS_SECONDS};
    struct dial *dial = context;

    memory_close_at(&dial->fd);
    while (dial->fd < 0 && dial->tried < dial->addresses.count)
        if ((dial->fd = begin_connecting(&dial->addresses.items[dial->tried++], dial->port)) < 0)
            dial->failure = errno;
    if (dial->fd < 0) {
        dial->done(dial->context, -1, dial->failure);
        return;
    }
    dial->settled = xcheck(event_new(dial->base, dial->fd, EV_WRITE, on_settled, dial));
    event_add(dial->settled, dial->tried < dial->addresses.count ? &patience : NULL);
}

struct dial *dial_start(struct event_base *base, const struct addresses *addresses, uint16_t port,
                        dial_done_fn *done, void *context)
{
    struct dial *dial = xmalloc(sizeof(*dial));

    *dial = (struct dial){
        .base = base,
        .addresses = *addresses,
        .port = port,
        .fd = -1,
        .next = timer_new(base, try_next, dial),
        .done = done,
        .context = context,
    };
    timer_wake(dial->next);
    return dial;
}

void dial_free(struct dial *dial)
{
    if (!dial)
        return;
    if (dial->settled)
        event_free(dial->settled);
    memory_close_at(&dial->fd);
    timer_free(dial->next);
    free(dial);
}
