#include "daemon/guest/tunnel/tunnel_socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "protocol/memory.h"

#define FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define BACKLOG 1024

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static void set_reset_on_close(int fd, bool reset)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = reset},
               sizeof(struct linger));
}

static int prepare(int fd)
{
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        set_reset_on_close(fd, true);
    }
    return fd;
}

int tunnel_socket_new(int family)
{
    return prepare(socket(family, SOCK_STREAM | FLAGS, 0));
}

int tunnel_socket_accept(int listener)
{
    return prepare(accept4(listener, NULL, NULL, FLAGS));
}

bool tunnel_socket_connect(int fd, int family, uint16_t port)
{
    struct sockaddr_in four = loopback(port);
    struct sockaddr_in6 six = {
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int outcome = family == AF_INET ? connect(fd, (struct sockaddr *)&four, sizeof(four))
                                    : connect(fd, (struct sockaddr *)&six, sizeof(six));

    if (outcome < 0 && errno == EALREADY)
        errno = EINPROGRESS;
    return outcome == 0 || errno == EISCONN;
}

void tunnel_socket_end(int fd)
{
    set_reset_on_close(fd, false);
    shutdown(fd, SHUT_WR);
}

int tunnel_socket_listen(uint16_t *port)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | FLAGS, 0);
    struct sockaddr_in address = loopback(*port);
    socklen_t size = sizeof(address);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, BACKLOG) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return -1;
    *port = ntohs(address.sin_port);
    return TAKE_FD(fd);
}
