#include "daemon/net/resolver.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>

#include "daemon/net/address.h"

static struct error *resolve(const void *host, json_t **result)
{
    static const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *all;
    int status = getaddrinfo(json_string_value(host), NULL, &hints, &all);

    if (status != 0)
        return error_new(ERROR_NOT_FOUND, "%s", gai_strerror(status));
    *result = xcheck(json_array());
    for (const struct addrinfo *found = all; found; found = found->ai_next) {
        const struct sockaddr_in *ipv4 = (const void *)found->ai_addr;
        const struct sockaddr_in6 *ipv6 = (const void *)found->ai_addr;
        struct in6_addr address =
            found->ai_family == AF_INET ? address_from_ipv4(&ipv4->sin_addr) : ipv6->sin6_addr;
        char text[INET6_ADDRSTRLEN];

        json_array_append_new(*result,
                              json_string(inet_ntop(AF_INET6, &address, text, sizeof(text))));
    }
    freeaddrinfo(all);
    return NULL;
}

struct job *resolver_start(struct blocking_pool *pool, const char *host, blocking_job_done_fn *done,
                           void *context)
{
    host += *host == '[';
    return blocking_job_thread(pool, resolve, json_stringn_nocheck(host, strcspn(host, "]")), NULL,
                               done, context);
}

struct addresses resolver_addresses(const json_t *result)
{
    struct addresses addresses = {0};

    for (size_t i = 0; i < json_array_size(result) && i < RESOLVER_MAX_ADDRESSES; i++)
        addresses.count += address_read(json_string_value(json_array_get(result, i)),
                                        &addresses.items[addresses.count]);
    return addresses;
}
