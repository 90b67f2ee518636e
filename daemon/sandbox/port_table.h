/*
 * The ports that open_port has opened: a listener on the host's loopback for each, and its
 * connections. A sandbox's ports close by themselves when it ends or is lost.
 */
#pragma once

#include "daemon/sandbox/pool.h"

#define PORT_TABLE_HOST "127.0.0.1"

struct port_table;

/* Free it before `pool`. */
struct port_table *port_table_new(struct event_base *base, const struct pool *pool);
void port_table_free(struct port_table *table); /* accepts NULL */

/* Both take a sandbox that is ready, and replace a `host_port` of 0, which is any. */

/* Opens the port, unless it is open already. */
struct error *port_table_open(struct port_table *table, struct sandbox *sandbox, struct port *port)
    MUST_USE;

/* Closes every listener that matches, and names the oldest. */
struct error *port_table_close(struct port_table *table, const struct sandbox *sandbox,
                               struct port *port) MUST_USE;
