#include "daemon/gateway/gateway.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "daemon/base/log.h"
#include "daemon/base/service_manager.h"
#include "daemon/gateway/endpoint.h"
#include "daemon/gateway/http/server.h"
#include "daemon/gateway/routes.h"

/* For the server itself, the certificate, and connections that are on their way in or out. */
#define SPARE_DESCRIPTORS 128
/* One for the client, and one for the daemon. */
#define DESCRIPTORS_PER_CONNECTION 2

static const int signal_numbers[] = {SIGTERM, SIGINT, SIGHUP};

struct gateway {
    const struct gateway_flags *flags;
    struct event_base *base;
    struct event *signals[COUNT_OF(signal_numbers)];
    struct upstreams *upstreams;
    struct http_server *server;
    struct service_manager *service_manager;
};

static void reload(struct gateway *gateway)
{
    const struct gateway_flags *flags = gateway->flags;
    struct certificate *certificate;

    if (!flags->certificate) {
        log_info("there is no certificate to reload");
        return;
    }

    AUTO_ERROR struct error *error = certificate_load(flags->certificate, flags->key, &certificate);

    if (error) {
        log_error("the old certificate stays in use: %s", error->message);
        return;
    }
    http_server_set_certificate(gateway->server, certificate);
    log_info("reloaded the certificate");
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct gateway *gateway = context;

    (void)what;
    if (number == SIGHUP) {
        service_manager_reloading();
        reload(gateway);
        service_manager_ready(gateway->service_manager);
    } else {
        service_manager_stopping(gateway->service_manager);
        event_base_loopbreak(gateway->base);
    }
}

static void watch_signals(struct gateway *gateway)
{
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++) {
        gateway->signals[i] =
            xcheck(evsignal_new(gateway->base, signal_numbers[i], on_signal, gateway));
        evsignal_add(gateway->signals[i], NULL);
    }
}

static size_t affordable_connections(size_t wanted)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max >= wanted * DESCRIPTORS_PER_CONNECTION + SPARE_DESCRIPTORS)
        return wanted;

    size_t count = limit.rlim_max > SPARE_DESCRIPTORS + DESCRIPTORS_PER_CONNECTION
                       ? (limit.rlim_max - SPARE_DESCRIPTORS) / DESCRIPTORS_PER_CONNECTION
                       : 1;

    log_warning("the limit of %ju file descriptors allows only %zu connections",
                (uintmax_t)limit.rlim_max, count);
    return count;
}

static void serve(void *context, struct exchange *exchange)
{
    struct gateway *gateway = context;

    routes_serve(gateway->upstreams, exchange);
}

static char *describe(void *context)
{
    struct gateway *gateway = context;

    return xasprintf("%zu connections", http_server_connections(gateway->server));
}

static struct error *start(struct gateway *gateway)
{
    const struct gateway_flags *flags = gateway->flags;
    struct http_server_options options = {gateway->base,
                                          affordable_connections(flags->max_connections),
                                          flags->timeout, serve, gateway};
    struct certificate *certificate = NULL;
    AUTO_CLOSE int listener = -1;
    AUTO_FREE char *name = NULL;
    struct error *error =
        endpoint_open(flags->listen, !flags->certificate && !flags->is_insecure, &listener, &name);

    if (!error && flags->certificate)
        error = certificate_load(flags->certificate, flags->key, &certificate);
    if (error ||
        (error = http_server_new(&options, TAKE_FD(listener), certificate, &gateway->server)))
        return error;
    gateway->service_manager = service_manager_new(gateway->base, describe, gateway);
    log_info("listening on %s://%s", certificate ? "https" : "http", name);
    service_manager_ready(gateway->service_manager);
    return NULL;
}

struct error *gateway_run(const struct gateway_flags *flags)
{
    struct gateway gateway = {flags, xcheck(event_base_new())};

    watch_signals(&gateway);
    gateway.upstreams = upstreams_new(gateway.base, flags->socket);

    struct error *error = start(&gateway);

    if (!error)
        event_base_dispatch(gateway.base);
    service_manager_free(gateway.service_manager);
    http_server_free(gateway.server);
    upstreams_free(gateway.upstreams);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++)
        event_free(gateway.signals[i]);
    event_base_free(gateway.base);
    return error;
}
