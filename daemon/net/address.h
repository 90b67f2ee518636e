/* Which IP addresses a sandbox may be connected to. An IPv4 address is held in its mapped form. */
#pragma once

#include <jansson.h>
#include <netinet/in.h>
#include <stdbool.h>

/* Reads an IPv4 address of four decimal parts, or an IPv6 address without brackets. */
bool address_read(const char *text, struct in6_addr *address);

struct in6_addr address_from_ipv4(const void *four_bytes);

/* Whether `text` can be an item of `allow_private`: an address, or a CIDR range. */
bool address_is_range(const char *text);
bool address_is_in_range(const struct in6_addr *address, const char *text);

/* Whether it is one of the public internet, or else in one of the ranges of `allow_private`. */
bool address_is_allowed(const struct in6_addr *address, const json_t *allow_private);
