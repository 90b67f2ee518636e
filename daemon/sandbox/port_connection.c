#include "daemon/sandbox/port_connection.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/tunnel/tunnel.h"
#include "protocol/message.h"

struct port_connection {
    struct event_base *base;
    uint16_t port;
    int fd; /* until the tunnel takes it */
    struct hold *hold;
    struct tunnel *tunnel;
    void (*over)(void *context);
    void *context;
    LIST_ENTRY(port_connection) entry;
};

static void end(void *context)
{
    struct port_connection *connection = context;

    if (connection->fd >= 0)
        port_connection_refuse(connection->fd);
    tunnel_free(connection->tunnel);
    hold_drop(connection->hold);
    LIST_REMOVE(connection, entry);
    connection->over(connection->context);
    free(connection);
}

static void on_closed(void *context, const struct error *error)
{
    (void)error;
    end(context);
}

static void on_ready(void *context, struct sandbox *sandbox)
{
    static const struct tunnel_handler handler = {.closed = on_closed};
    struct channel *channel = container_channel(sandbox_container(sandbox));
    struct port_connection *connection = context;
    AUTO_BUFFER struct buffer request = {0};

    message_put_number(&request, FIELD_OPERATION, OPERATION_CONNECT);
    message_put_number(&request, FIELD_PORT, connection->port);
    connection->tunnel =
        tunnel_open(connection->base, channel, buffer_bytes(&request), &handler, connection);
    if (connection->tunnel)
        tunnel_join(connection->tunnel, TAKE_FD(connection->fd));
    else
        end(connection);
}

void port_connection_start(struct port_connections *list, struct event_base *base,
                           struct sandbox *sandbox, uint16_t port, int fd,
                           void (*over)(void *context), void *context)
{
    static const struct hold_handler handler = {on_ready, on_closed, end};
    struct port_connection *connection = xmalloc(sizeof(*connection));

    *connection = (struct port_connection){
        .base = base,
        .port = port,
        .fd = fd,
        .hold = sandbox_hold(sandbox, HOLD_CONNECTION, &handler, connection),
        .over = over,
        .context = context,
    };
    LIST_INSERT_HEAD(list, connection, entry);
}

void port_connections_close(struct port_connections *list)
{
    for (struct port_connection *connection = LIST_FIRST(list), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, entry);
        end(connection);
    }
}

void port_connection_refuse(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    close(fd);
}
