/* One connection from the host to a port in a sandbox. While it lasts, the sandbox is not idle. */
#pragma once

#include "daemon/sandbox/sandbox.h"

struct port_connection;

/* Takes `fd`, and waits for the sandbox if it must. `over` runs once, and must free it. */
struct port_connection *port_connection_new(struct event_base *base, struct sandbox *sandbox,
                                            uint16_t port, int fd, void (*over)(void *context),
                                            void *context);

/* Resets the connection, unless it has ended properly. */
void port_connection_free(struct port_connection *connection);

/* Closes an accepted socket with a reset, so that its peer does not see an empty answer. */
void port_connection_refuse(int fd);
