#include "daemon/net/subnet.h"

#include <arpa/inet.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/net/address.h"
#include "protocol/memory.h"

#define ADDRESS_BITS 32
#define LEAST_BITS 8
#define SUBNET_SIZE (UINT32_C(1) << (ADDRESS_BITS - SUBNET_BITS))

/* Returns how many subnets it holds. */
static uint32_t read_range(const char *text, uint32_t *first)
{
    const char *slash = strchrnul(text, '/');
    AUTO_FREE char *start = xstrndup(text, (size_t)(slash - text));
    unsigned long bits = *slash ? strtoul(slash + 1, NULL, 10) : ADDRESS_BITS;
    struct in_addr address;

    if (inet_pton(AF_INET, start, &address) != 1 || bits < LEAST_BITS || bits > SUBNET_BITS)
        return 0;
    *first = ntohl(address.s_addr);
    return *first << bits ? 0 : UINT32_C(1) << (SUBNET_BITS - bits);
}

bool subnet_is_range(const char *text)
{
    uint32_t first;

    return address_is_range(text) && read_range(text, &first) > 0;
}

size_t subnet_count(const json_t *ranges)
{
    size_t count = 0;
    uint32_t first;

    for (size_t i = 0; i < json_array_size(ranges); i++)
        count += read_range(json_string_value(json_array_get(ranges, i)), &first);
    return count;
}

char *subnet_at(const json_t *ranges, size_t index)
{
    char text[INET_ADDRSTRLEN];
    uint32_t first = 0;

    for (size_t i = 0; i < json_array_size(ranges); i++) {
        uint32_t count = read_range(json_string_value(json_array_get(ranges, i)), &first);

        if (index < count)
            break;
        index -= count;
    }

    struct in_addr address = {htonl(first + (uint32_t)index * SUBNET_SIZE)};

    return xasprintf("%s/%d", inet_ntop(AF_INET, &address, text, sizeof(text)), SUBNET_BITS);
}
