/* One connection from the host to a port in a sandbox. While it lasts, the sandbox is not idle. */
#pragma once

#include "daemon/sandbox/sandbox.h"

LIST_HEAD(port_connections, port_connection);

/* Takes `fd`, and waits for the sandbox if it must. `over` runs once, as it leaves `list`. */
void port_connection_start(struct port_connections *list, struct event_base *base,
                           struct sandbox *sandbox, uint16_t port, int fd,
                           void (*over)(void *context), void *context);

/* Resets each connection that has not ended properly. */
void port_connections_close(struct port_connections *list);

/* Closes an accepted socket with a reset, so that its peer does not see an empty answer. */
void port_connection_refuse(int fd);
