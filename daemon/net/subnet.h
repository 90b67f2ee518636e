/* Cuts ranges of IPv4 addresses, as `group_subnets` lists them, into subnets of one size. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define SUBNET_BITS 26

/* Whether `text` is a range in CIDR form that starts where it says, and holds a subnet. */
bool subnet_is_range(const char *text);

size_t subnet_count(const json_t *ranges);

/* A new string in CIDR form. `index` is less than the count. */
char *subnet_at(const json_t *ranges, size_t index);
