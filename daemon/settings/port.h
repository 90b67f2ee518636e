/* The items of `ports`. The canonical form is `[HOST_PORT:]PORT[/udp]`. */
#pragma once

#include "daemon/settings/settings.h"
#include "daemon/settings/value.h"

extern const struct value_kind port_list;

/* Reads `length` bytes as a number from 1 to 65535. */
bool port_read_number(const char *text, size_t length, uint16_t *number);

/* Takes a canonical item apart. */
struct port port_from_json(const json_t *item);
