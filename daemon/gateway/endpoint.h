/* The TCP socket that the gateway listens on. */
#pragma once

#include "protocol/error.h"

/*
 * Takes the socket that systemd passed, or else listens at `address`, which is HOST:PORT. With
 * `only_loopback`, any other address is refused. `*name` is a new string: the address as bound.
 */
struct error *endpoint_open(const char *address, bool only_loopback, int *fd, char **name) MUST_USE;
