#include "daemon/gateway/endpoint.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#define BACKLOG 4096

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

static bool is_loopback(const union socket_address *address)
{
    const struct in6_addr *ipv6 = &address->ipv6.sin6_addr;

    if (address->any.sa_family == AF_INET)
        return ntohl(address->ipv4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(ipv6) ||
           (IN6_IS_ADDR_V4MAPPED(ipv6) && ipv6->s6_addr[12] == IN_LOOPBACKNET);
}

static char *name_of(const union socket_address *address)
{
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    getnameinfo(&address->any, sizeof(*address), host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    return xasprintf(address->any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

static struct error *check_exposure(const union socket_address *address, bool only_loopback)
{
    AUTO_FREE char *name = name_of(address);

    if (!only_loopback || is_loopback(address))
        return NULL;
    return error_new(ERROR_INVALID_PARAMS,
                     "%s is not a loopback address, so keys would cross the network in the clear: "
                     "give --cert and --key, or --insecure if something else encrypts",
                     name);
}

static bool is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");

    return digits > 0 && !text[digits] && strtoul(text, NULL, 10) <= UINT16_MAX;
}

static struct error *resolve(const char *text, union socket_address *address)
{
    const char *colon = strrchr(text, ':');
    struct addrinfo *found;

    if (!colon || colon == text || !is_port(colon + 1))
        return error_new(ERROR_INVALID_PARAMS,
                         "--listen takes HOST:PORT, such as 0.0.0.0:8750 or [::1]:8750, not \"%s\"",
                         text);

    size_t bracket = text[0] == '[' && colon[-1] == ']';
    AUTO_FREE char *host = xstrndup(text + bracket, (size_t)(colon - text) - 2 * bracket);
    int result =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);

    if (result != 0)
        return error_new(ERROR_INVALID_PARAMS, "cannot listen on %s: %s", text,
                         gai_strerror(result));
    memcpy(address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return NULL;
}

static struct error *listen_at(const char *text, bool only_loopback, int *fd)
{
    union socket_address address = {0};
    struct error *error;

    if ((error = resolve(text, &address)) || (error = check_exposure(&address, only_loopback)))
        return error;
    *fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*fd < 0 || setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(*fd, &address.any, sizeof(address)) < 0 || listen(*fd, BACKLOG) < 0)
        return error_new(ERROR_INVALID_PARAMS, "cannot listen on %s: %s", text, strerror(errno));
    return NULL;
}

static struct error *take_passed(int count, int *fd)
{
    if (count != 1 || sd_is_socket_inet(SD_LISTEN_FDS_START, AF_UNSPEC, SOCK_STREAM, 1, 0) <= 0)
        return error_new(ERROR_INVALID_PARAMS,
                         "socket activation must pass one listening TCP socket: give the unit one "
                         "ListenStream= with a port, and Accept=no");
    *fd = SD_LISTEN_FDS_START;
    return NULL;
}

struct error *endpoint_open(const char *address, bool only_loopback, int *fd, char **name)
{
    AUTO_CLOSE int listener = -1;
    union socket_address bound = {0};
    int passed = sd_listen_fds(1);
    struct error *error =
        passed ? take_passed(passed, &listener) : listen_at(address, only_loopback, &listener);

    if (error)
        return error;
    getsockname(listener, &bound.any, &(socklen_t){sizeof(bound)});
    if ((error = check_exposure(&bound, only_loopback)))
        return error;
    *name = name_of(&bound);
    *fd = TAKE_FD(listener);
    return NULL;
}
