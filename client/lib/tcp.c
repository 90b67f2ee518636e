#include "client/lib/tcp.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "client/lib/error.h"

/* An address that never answers must leave time for the next. */
#define ADDRESS_SECONDS 5

int64_t sandboxd_tcp_deadline(int seconds)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((int64_t)now.tv_sec + seconds) * 1000 + now.tv_nsec / 1000000;
}

int sandboxd_tcp_await(int fd, short events, int64_t deadline)
{
    for (int64_t left; (left = deadline - sandboxd_tcp_deadline(0)) > 0;) {
        int ready = poll(&(struct pollfd){fd, events}, 1, (int)left);
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return errno;
    }
    return ETIMEDOUT;
}

/* Returns 0, or an errno. */
static int connect_to(const struct addrinfo *address, int64_t deadline, int *connected)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return errno;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int cause = connect(fd, address->ai_addr, address->ai_addrlen) < 0 ? errno : 0;
    if (cause == EINPROGRESS && !(cause = sandboxd_tcp_await(fd, POLLOUT, deadline)))
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof(cause)});
    if (cause)
        close(fd);
    else
        *connected = fd;
    return cause;
}

struct sandboxd_error *sandboxd_tcp_connect(const struct sandboxd_url *url, int64_t deadline,
                                            int *fd)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *addresses;
    int problem = getaddrinfo(url->host, url->port, &hints, &addresses);
    if (problem)
        return sandboxd_error_new("daemon_unavailable", "cannot find the host of %s: %s", url->text,
                                  gai_strerror(problem));

    int cause = EADDRNOTAVAIL;
    for (const struct addrinfo *address = addresses; address && cause; address = address->ai_next) {
        int64_t soon = sandboxd_tcp_deadline(ADDRESS_SECONDS);
        cause = connect_to(address, address->ai_next && soon < deadline ? soon : deadline, fd);
    }
    freeaddrinfo(addresses);
    return cause ? sandboxd_tcp_error(url, cause) : NULL;
}

struct sandboxd_error *sandboxd_tcp_error(const struct sandboxd_url *url, int cause)
{
    if (cause == ECONNREFUSED)
        return sandboxd_error_new("daemon_unavailable",
                                  "no gateway listens at %s: start `sandboxd-gateway` there, or "
                                  "check the host and the port",
                                  url->text);
    if (cause == ECONNRESET || cause == EPIPE)
        return sandboxd_error_new("daemon_unavailable",
                                  "%s hung up without an answer: check whether it serves http or "
                                  "https",
                                  url->text);
    return sandboxd_error_new("daemon_unavailable", "cannot connect to %s: %s", url->text,
                              strerror(cause));
}
