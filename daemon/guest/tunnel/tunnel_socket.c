#include "daemon/guest/tunnel/tunnel_socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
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

/* From sock_diag(7). musl has no kernel headers. */
enum {
    NETLINK_REQUEST = 1,
    NETLINK_DIAG = 4,
    DIAG_BY_FAMILY = 20
};

struct netlink_header {
    uint32_t size;
    uint16_t type, flags;
    uint32_t sequence, sender;
};

struct diag_id {
    uint16_t source_port, destination_port;
    uint32_t source[4], destination[4], interface, cookie[2];
};

struct diag_question {
    struct netlink_header header;
    uint8_t family, protocol, extensions, padding;
    uint32_t states;
    struct diag_id id;
};

struct diag_answer {
    struct netlink_header header;
    uint8_t family, state, timer, retransmits;
    struct diag_id id;
    uint32_t expires, unread, unsent, uid, inode;
};

union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

static void name_end(const union address *address, uint32_t *host, uint16_t *port)
{
    if (address->any.sa_family == AF_INET)
        memcpy(host, &address->four.sin_addr, sizeof(address->four.sin_addr));
    else
        memcpy(host, &address->six.sin6_addr, sizeof(address->six.sin6_addr));
    *port = address->any.sa_family == AF_INET ? address->four.sin_port : address->six.sin6_port;
}

/* TCP says the same for a close and a half-close, but on loopback the kernel knows both ends. */
bool tunnel_socket_peer_reads(int fd)
{
    union address own = {0}, peer = {0};
    struct diag_question question = {
        {sizeof(question), DIAG_BY_FAMILY, NETLINK_REQUEST},
        .protocol = IPPROTO_TCP,
        .id.cookie = {UINT32_MAX, UINT32_MAX},
    };
    struct diag_answer answer;
    AUTO_CLOSE int kernel = socket(AF_NETLINK, SOCK_DGRAM | FLAGS, NETLINK_DIAG);

    if (kernel < 0 || getsockname(fd, &own.any, &(socklen_t){sizeof(own)}) < 0 ||
        getpeername(fd, &peer.any, &(socklen_t){sizeof(peer)}) < 0)
        return false;
    question.family = (uint8_t)own.any.sa_family;
    name_end(&peer, question.id.source, &question.id.source_port);
    name_end(&own, question.id.destination, &question.id.destination_port);
    return send(kernel, &question, sizeof(question), 0) > 0 &&
           recv(kernel, &answer, sizeof(answer), 0) == (ssize_t)sizeof(answer) &&
           answer.header.type == DIAG_BY_FAMILY && answer.state != TCP_LISTEN && answer.inode != 0;
}
