#include "daemon/sandbox/port_table.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/net/listener.h"
#include "daemon/sandbox/port_connection.h"

#define MAX_PORTS_PER_SANDBOX 32
#define MAX_CONNECTIONS_PER_SANDBOX 256
#define MAX_PORTS 4096
#define MAX_CONNECTIONS 4096

/* Clients may take three quarters of the descriptors, and the engine needs some of the rest. */
#define DESCRIPTORS_PER_PORT 32
#define DESCRIPTORS_PER_CONNECTION 16

/* A hold makes the daemon ask the engine at once, which must not spin while the engine is away. */
#define HOLD_AGAIN_SECONDS 1.0

struct load {
    size_t ports;
    size_t connections;
};

struct port_table {
    struct event_base *base;
    const struct pool *pool;
    LIST_HEAD(, group) groups;
    struct load load;
    struct load bound;
};

/* One sandbox's ports. It goes by names, since it has no hold while the engine is away. */
struct group {
    struct port_table *table;
    const struct caller *owner;
    char *task_id;
    char *container;
    struct sandbox *sandbox; /* while it has a hold */
    struct hold *hold;
    struct timer *hold_again;
    TAILQ_HEAD(, opening) openings;
    struct load load;
    bool has_refused; /* and the log has been told */
    LIST_ENTRY(group) entry;
};

struct opening {
    struct group *group;
    struct port port;
    struct listener *listener;
    struct port_connections connections;
    TAILQ_ENTRY(opening) entry;
};

/* Closing. */

static void on_connection_closed(void *context)
{
    struct group *group = context;

    group->load.connections--;
    group->table->load.connections--;
}

static void opening_free(struct opening *opening)
{
    struct group *group = opening->group;

    port_connections_close(&opening->connections);
    group->load.ports--;
    group->table->load.ports--;
    TAILQ_REMOVE(&group->openings, opening, entry);
    listener_free(opening->listener);
    free(opening);
}

static void group_free(void *context)
{
    struct group *group = context;

    for (struct opening *opening = TAILQ_FIRST(&group->openings), *next; opening; opening = next) {
        next = TAILQ_NEXT(opening, entry);
        opening_free(opening);
    }
    LIST_REMOVE(group, entry);
    hold_drop(group->hold);
    timer_free(group->hold_again);
    caller_unref(group->owner);
    free(group->task_id);
    free(group->container);
    free(group);
}

/* Following the sandbox. */

static const char *container_name(const struct sandbox *sandbox)
{
    const struct container *container = sandbox_container(sandbox);

    return container ? container_info(container)->name : "";
}

static void on_ready(void *context, struct sandbox *sandbox)
{
    (void)context;
    (void)sandbox;
}

static void on_failed(void *context, const struct error *error);

static void hold(struct group *group, struct sandbox *sandbox)
{
    static const struct hold_handler handler = {on_ready, on_failed, group_free};

    if (group->hold)
        return;
    timer_clear(group->hold_again);
    group->sandbox = sandbox;
    group->hold = sandbox_hold(sandbox, HOLD_WATCH, &handler, group);
}

/* A hold also fails when the sandbox is parked or the stream to its guest drops, which the ports
 * outlive. */
static void on_failed(void *context, const struct error *error)
{
    struct group *group = context;
    struct sandbox *sandbox = TAKE(group->sandbox);

    hold_drop(TAKE(group->hold));
    if (error->kind == ERROR_SANDBOX_LOST || sandbox_ending(sandbox))
        group_free(group);
    else if (container_state(sandbox_container(sandbox)) == CONTAINER_DETACHED)
        timer_set(group->hold_again, HOLD_AGAIN_SECONDS);
    else
        hold(group, sandbox);
}

/* False if its sandbox has ended meanwhile. */
static bool regain_hold(struct group *group)
{
    struct sandbox *sandbox;
    AUTO_ERROR struct error *error =
        pool_find(group->table->pool, group->owner, group->task_id, &sandbox);

    if (error || strcmp(container_name(sandbox), group->container) != 0)
        return false;
    hold(group, sandbox);
    return true;
}

static void on_hold_again(void *context)
{
    if (!regain_hold(context))
        group_free(context);
}

static struct group *find_group(const struct port_table *table, const struct sandbox *sandbox)
{
    struct group *group;

    LIST_FOREACH(group, &table->groups, entry)
        if (strcmp(group->container, container_name(sandbox)) == 0)
            break;
    return group;
}

static struct group *group_new(struct port_table *table, struct sandbox *sandbox)
{
    const struct lease *lease = sandbox_lease(sandbox);
    struct group *group = xmalloc(sizeof(*group));

    *group = (struct group){
        .table = table,
        .owner = caller_ref(lease->owner),
        .task_id = xstrdup(lease->task_id),
        .container = xstrdup(container_name(sandbox)),
        .hold_again = timer_new(table->base, on_hold_again, group),
    };
    TAILQ_INIT(&group->openings);
    LIST_INSERT_HEAD(&table->groups, group, entry);
    hold(group, sandbox);
    return group;
}

/* Connections. */

static bool has_room_for_connection(struct group *group)
{
    const struct port_table *table = group->table;
    bool daemon_is_full = table->load.connections >= table->bound.connections;

    if (group->load.connections == 0 && !daemon_is_full)
        group->has_refused = false;
    if (group->load.connections < MAX_CONNECTIONS_PER_SANDBOX && !daemon_is_full)
        return true;
    if (!TAKE_LEAVING(group->has_refused, true)) {
        struct log_subject subject = {caller_uid(group->owner), group->task_id, "open_port"};
        AUTO_FREE char *task = log_quote(group->task_id);

        log_about(&subject, LOG_NOTICE,
                  "refusing connections to the ports of %s, task %s: the %s has %zu already",
                  caller_title(group->owner), task, daemon_is_full ? "daemon" : "sandbox",
                  daemon_is_full ? table->load.connections : group->load.connections);
    }
    return false;
}

static void on_accepted(void *context, int fd)
{
    struct opening *opening = context;
    struct group *group = opening->group;

    if (!has_room_for_connection(group) || (!group->hold && !regain_hold(group))) {
        port_connection_refuse(fd);
        return;
    }
    port_connection_start(&opening->connections, group->table->base, group->sandbox,
                          opening->port.port, fd, on_connection_closed, group);
    group->load.connections++;
    group->table->load.connections++;
}

/* Opening. */

/* A new socket, or -1 with errno. */
static int listen_on_loopback(uint16_t *port)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return -1;
    *port = ntohs(address.sin_port);
    return TAKE_FD(fd);
}

static struct error *explain_listen_failure(int number, uint16_t host_port)
{
    if (host_port && number == EADDRINUSE)
        return error_param(ERROR_CONFLICT, "host_port",
                           "port %d of the host is in use; choose another, or leave host_port out",
                           host_port);
    if (host_port && number == EACCES)
        return error_param(ERROR_FORBIDDEN, "host_port",
                           "the daemon's user may not listen on port %d; choose one from 1024 up",
                           host_port);
    return error_new(ERROR_CAPACITY, "cannot listen on the host's loopback (%s); close other ports",
                     strerror(number));
}

static struct error *check_room_for_port(const struct port_table *table, const struct group *group)
{
    if (group && group->load.ports >= MAX_PORTS_PER_SANDBOX)
        return error_new(ERROR_CAPACITY, "the sandbox has %d open ports; close one with close_port",
                         MAX_PORTS_PER_SANDBOX);
    if (table->load.ports >= table->bound.ports)
        return error_new(ERROR_CAPACITY, "the daemon has %zu open ports; close one with close_port",
                         table->load.ports);
    return NULL;
}

static bool matches(const struct opening *opening, struct port port)
{
    return opening->port.port == port.port &&
           (port.host_port == 0 || opening->port.host_port == port.host_port);
}

static struct opening *find_opening(const struct group *group, struct port port)
{
    struct opening *opening = group ? TAILQ_FIRST(&group->openings) : NULL;

    while (opening && !matches(opening, port))
        opening = TAILQ_NEXT(opening, entry);
    return opening;
}

static void add_opening(struct group *group, struct port port, int fd)
{
    struct opening *opening = xmalloc(sizeof(*opening));

    *opening = (struct opening){
        .group = group,
        .port = port,
        .listener = listener_new(group->table->base, fd, on_accepted, opening),
    };
    TAILQ_INSERT_TAIL(&group->openings, opening, entry);
    group->load.ports++;
    group->table->load.ports++;
}

struct error *port_table_open(struct port_table *table, struct sandbox *sandbox, struct port *port)
{
    struct group *group = find_group(table, sandbox);
    const struct opening *opening = find_opening(group, *port);

    if (opening) {
        *port = opening->port;
        return NULL;
    }
    struct error *error = check_room_for_port(table, group);
    if (error)
        return error;

    int fd = listen_on_loopback(&port->host_port);
    if (fd < 0)
        return explain_listen_failure(errno, port->host_port);
    add_opening(group ? group : group_new(table, sandbox), *port, fd);
    return NULL;
}

struct error *port_table_close(struct port_table *table, const struct sandbox *sandbox,
                               struct port *port)
{
    struct group *group = find_group(table, sandbox);
    struct opening *opening = find_opening(group, *port);
    struct port wanted = *port;

    if (!opening)
        return error_new(ERROR_NOT_FOUND, "port %d of the sandbox is not open%s", port->port,
                         port->host_port ? " at that host_port" : "");
    *port = opening->port;
    for (struct opening *next; opening; opening = next) {
        next = TAILQ_NEXT(opening, entry);
        if (matches(opening, wanted))
            opening_free(opening);
    }
    if (group->load.ports == 0)
        group_free(group);
    return NULL;
}

struct port_table *port_table_new(struct event_base *base, const struct pool *pool)
{
    struct port_table *table = xmalloc(sizeof(*table));
    struct rlimit descriptors;
    rlim_t limit =
        getrlimit(RLIMIT_NOFILE, &descriptors) < 0 ? RLIM_INFINITY : descriptors.rlim_cur;

    *table = (struct port_table){
        .base = base,
        .pool = pool,
        .bound = {MIN(limit / DESCRIPTORS_PER_PORT, MAX_PORTS),
                  MIN(limit / DESCRIPTORS_PER_CONNECTION, MAX_CONNECTIONS)},
    };
    return table;
}

void port_table_free(struct port_table *table)
{
    if (!table)
        return;
    for (struct group *group = LIST_FIRST(&table->groups), *next; group; group = next) {
        next = LIST_NEXT(group, entry);
        group_free(group);
    }
    free(table);
}
