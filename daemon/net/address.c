#include "daemon/net/address.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/memory.h"

#define ADDRESS_BITS 128
#define IPV4_BITS 32
/* Where an IPv4 address lies in the forms that carry one, in bytes. */
#define IPV4_AT_END 12
#define IPV4_IN_6TO4 2

struct range {
    struct in6_addr first;
    unsigned bits;
};

static const char *const private_ipv4[] = {
    "0.0.0.0/8",      /* this host */
    "10.0.0.0/8",     /* private */
    "100.64.0.0/10",  /* carrier-grade NAT */
    "127.0.0.0/8",    /* loopback */
    "168.63.129.16",  /* Azure's host agent */
    "169.254.0.0/16", /* link-local */
    "172.16.0.0/12",  /* private */
    "192.0.0.0/24",   /* protocol assignments */
    "192.168.0.0/16", /* private */
    "198.18.0.0/15",  /* benchmarks */
    "224.0.0.0/3",    /* multicast, reserved and broadcast */
};

struct in6_addr address_from_ipv4(const void *four_bytes)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};

    memcpy(&address.s6_addr[IPV4_AT_END], four_bytes, sizeof(struct in_addr));
    return address;
}

bool address_read(const char *text, struct in6_addr *address)
{
    struct in_addr ipv4;

    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, address) == 1;
    *address = address_from_ipv4(&ipv4);
    return true;
}

static bool read_range(const char *text, struct range *range)
{
    const char *slash = strchrnul(text, '/');
    AUTO_FREE char *first = xstrndup(text, (size_t)(slash - text));
    uint64_t most = strchr(first, ':') ? ADDRESS_BITS : IPV4_BITS;
    uint64_t bits = *slash ? strtoull(slash + 1, NULL, 10) : most;

    if (!address_read(first, &range->first) || bits > most ||
        (*slash && (!slash[1] || slash[1 + strspn(slash + 1, "0123456789")])))
        return false;
    range->bits = (unsigned)(ADDRESS_BITS - most + bits);
    return true;
}

bool address_is_range(const char *text)
{
    struct range range;

    return read_range(text, &range);
}

bool address_is_in_range(const struct in6_addr *address, const char *text)
{
    struct range range;

    /* A wide IPv6 range, such as `::/0`, does not stand for IPv4 as well. */
    if (!read_range(text, &range) ||
        (IN6_IS_ADDR_V4MAPPED(address) && range.bits < ADDRESS_BITS - IPV4_BITS))
        return false;
    for (unsigned bit = 0; bit < range.bits; bit++)
        if ((address->s6_addr[bit / 8] ^ range.first.s6_addr[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

static bool carries_public_ipv4(const struct in6_addr *address, size_t offset)
{
    struct in6_addr ipv4 = address_from_ipv4(&address->s6_addr[offset]);

    for (size_t i = 0; i < COUNT_OF(private_ipv4); i++)
        if (address_is_in_range(&ipv4, private_ipv4[i]))
            return false;
    return true;
}

static bool is_public(const struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address) || address_is_in_range(address, "64:ff9b::/96"))
        return carries_public_ipv4(address, IPV4_AT_END);
    if (address_is_in_range(address, "2002::/16"))
        return carries_public_ipv4(address, IPV4_IN_6TO4);
    /* Global unicast, but for Teredo, which leads to IPv4 addresses of the sender's choosing. */
    return address_is_in_range(address, "2000::/3") && !address_is_in_range(address, "2001::/32");
}

bool address_is_allowed(const struct in6_addr *address, const json_t *allow_private)
{
    for (size_t i = 0; i < json_array_size(allow_private); i++)
        if (address_is_in_range(address, json_string_value(json_array_get(allow_private, i))))
            return true;
    return is_public(address);
}
