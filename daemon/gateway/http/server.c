#include "daemon/gateway/http/server.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/gateway/http/exchange_private.h"
#include "daemon/net/listener.h"

/* A request's head must fit, and bodies pass through what is left. */
#define CONNECTION_MEMORY ((size_t)32 << 10)
/* AES-128 is first because the cipher is a large part of what bulk costs, at both ends. */
#define TLS_PRIORITIES                                          \
    "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1:-RSA:%SERVER_PRECEDENCE:" \
    "-CIPHER-ALL:+AES-128-GCM:+AES-256-GCM:+CHACHA20-POLY1305"
#define FULL_WARNING_SECONDS 60.0

/*
 * To resume one connection, the library visits all that are suspended, and so every WebSocket. With
 * connections spread over several instances, thousands of idle ones do not slow a request.
 */
#define INSTANCES 32

struct instance {
    struct peers *peers;
    struct MHD_Daemon *library;
    struct event *ready;
    struct timer *turn;
};

struct http_server {
    struct peers peers;
    struct instance instances[INSTANCES];
    size_t accepted;
    struct listener *listener;
    double next_warning;
};

/* More work goes through a delay: an event that woke itself would keep the loop from I/O. */
static void run(void *context)
{
    struct instance *instance = context;
    MHD_UNSIGNED_LONG_LONG milliseconds;

    MHD_run(instance->library);
    if (MHD_get_timeout(instance->library, &milliseconds) == MHD_YES)
        timer_set(instance->turn, 0);
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    run(context);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **peer,
                          enum MHD_ConnectionNotificationCode code)
{
    struct instance *instance = context;

    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *peer = peer_new(instance->peers, instance->turn, connection);
    else
        peer_free(*peer);
}

/* The oldest stranger gives way, so that connections without a key keep nobody out. */
static bool make_room(struct http_server *server)
{
    struct peer *stranger = TAILQ_FIRST(&server->peers.strangers);

    if (server->peers.count < server->peers.options.max_connections)
        return true;
    if (timer_now() >= server->next_warning) {
        server->next_warning = timer_now() + FULL_WARNING_SECONDS;
        log_warning("all %zu connections are in use, so some that have shown no key are closed",
                    server->peers.count);
    }
    if (stranger)
        peer_close(stranger);
    return stranger;
}

static void on_accepted(void *context, int fd)
{
    struct http_server *server = context;
    struct instance *instance = &server->instances[server->accepted++ % INSTANCES];
    struct sockaddr_storage address;
    socklen_t size = sizeof(address);

    if (getpeername(fd, (struct sockaddr *)&address, &size) == 0 && make_room(server))
        MHD_add_connection(instance->library, fd, (struct sockaddr *)&address, size);
    else
        close(fd);
}

/* The library wants a certificate or this, but each peer is given its own, which can be reloaded.
 */
static int no_certificate(void)
{
    return -1;
}

static struct MHD_Daemon *start_library(struct instance *instance)
{
    bool has_tls = instance->peers->certificate;
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_CERT_CALLBACK, 0, (void *)no_certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END},
    };
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, instance},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)exchange_on_target},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)exchange_on_completed},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY},
        {MHD_OPTION_CONNECTION_LIMIT, INT_MAX},
        {MHD_OPTION_STRICT_FOR_CLIENT, 1},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1},
        {has_tls ? MHD_OPTION_ARRAY : MHD_OPTION_END, 0, tls},
        {MHD_OPTION_END},
    };
    /* Its log stays off, since that can quote a request. */
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                     (has_tls ? MHD_USE_TLS : 0);

    return MHD_start_daemon(flags, 0, NULL, NULL, exchange_on_request, NULL, MHD_OPTION_ARRAY,
                            options, MHD_OPTION_END);
}

static bool start_instance(struct instance *instance, struct peers *peers)
{
    struct event_base *base = peers->options.base;

    instance->peers = peers;
    if (!(instance->library = start_library(instance)))
        return false;

    int fd = MHD_get_daemon_info(instance->library, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;

    instance->turn = timer_new(base, run, instance);
    instance->ready = xcheck(event_new(base, fd, EV_READ | EV_PERSIST, on_ready, instance));
    event_add(instance->ready, NULL);
    return true;
}

/* The library cannot stop while a connection is suspended, so those that were closed get a turn. */
static void stop_instance(struct instance *instance)
{
    if (!instance->library)
        return;
    MHD_run(instance->library);
    event_free(instance->ready);
    MHD_stop_daemon(instance->library);
    timer_free(instance->turn);
}

struct error *http_server_new(const struct http_server_options *options, int listener,
                              struct certificate *certificate, struct http_server **made)
{
    struct http_server *server = xmalloc(sizeof(*server));

    *server = (struct http_server){{*options, .certificate = certificate}};
    TAILQ_INIT(&server->peers.strangers);
    TAILQ_INIT(&server->peers.known);
    server->listener = listener_new(options->base, listener, on_accepted, server);
    for (size_t i = 0; i < INSTANCES; i++) {
        if (!start_instance(&server->instances[i], &server->peers)) {
            http_server_free(server);
            return error_new(ERROR_UNSUPPORTED, "libmicrohttpd does not start: it needs epoll, TLS "
                                                "and a few dozen file descriptors");
        }
    }
    *made = server;
    return NULL;
}

static void close_all(struct peer_list *list)
{
    while (!TAILQ_EMPTY(list))
        peer_close(TAILQ_FIRST(list));
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    listener_free(server->listener);
    close_all(&server->peers.strangers);
    close_all(&server->peers.known);
    for (size_t i = 0; i < INSTANCES; i++)
        stop_instance(&server->instances[i]);
    certificate_release(server->peers.certificate);
    free(server);
}

void http_server_set_certificate(struct http_server *server, struct certificate *certificate)
{
    certificate_release(server->peers.certificate);
    server->peers.certificate = certificate;
}

size_t http_server_connections(const struct http_server *server)
{
    return server->peers.count;
}
