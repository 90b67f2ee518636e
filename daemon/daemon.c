#include "daemon/daemon.h"

#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/alarm.h"
#include "daemon/log.h"
#include "daemon/methods/service.h"
#include "daemon/rpc/socket_file.h"

/* Clients wait in the socket's backlog while sandboxes are adopted, but not for a hung engine. */
#define ADOPTION_SECONDS 2.0
#define STOP_SECONDS 60.0

static const int stop_signals[] = {SIGTERM, SIGINT};

struct daemon {
    struct event_base *base;
    struct service service;
    int listener; /* until the server takes it */
    struct event *signals[COUNT_OF(stop_signals)];
    struct alarm *patience;
    bool stopping;
};

static void serve(void *context)
{
    struct daemon *daemon = context;

    if (daemon->listener < 0)
        return;
    alarm_clear(daemon->patience);
    service_start(&daemon->service, daemon->base, TAKE_FD(daemon->listener));
    log_info("listening on %s", daemon->service.config->socket);
    sd_notify(0, "READY=1");
}

static void on_stopped(void *context)
{
    struct daemon *daemon = context;

    event_base_loopbreak(daemon->base);
}

static void on_patience_spent(void *context)
{
    struct daemon *daemon = context;

    if (!daemon->stopping) {
        serve(daemon);
        return;
    }
    log_warning("some containers are not removed yet; the next start removes those of no task");
    on_stopped(daemon);
}

static void close_socket(struct daemon *daemon)
{
    if (daemon->listener >= 0 || daemon->service.server)
        unlink(daemon->service.config->socket);
    memory_close_at(&daemon->listener);
    if (daemon->service.server)
        server_free(TAKE(daemon->service.server));
}

/* A second signal ends the wait for the engine. */
static void on_stop_signal(evutil_socket_t number, short what, void *context)
{
    struct daemon *daemon = context;

    (void)number;
    (void)what;
    if (daemon->stopping) {
        on_patience_spent(daemon);
        return;
    }
    log_info("stopping");
    sd_notify(0, "STOPPING=1");
    daemon->stopping = true;
    close_socket(daemon);
    pool_stop(daemon->service.pool, on_stopped);
    alarm_set(daemon->patience, STOP_SECONDS);
}

/* Each connection and each sandbox takes a descriptor, and the usual soft limit is 1,024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static void watch_signals(struct daemon *daemon)
{
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        daemon->signals[i] =
            xcheck(evsignal_new(daemon->base, stop_signals[i], on_stop_signal, daemon));
        evsignal_add(daemon->signals[i], NULL);
    }
}

static void daemon_clear(struct daemon *daemon)
{
    close_socket(daemon);
    snapshot_queue_free(daemon->service.snapshot_queue);
    snapshot_catalog_free(daemon->service.snapshots);
    pool_free(daemon->service.pool);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        event_free(daemon->signals[i]);
    alarm_free(daemon->patience);
    event_base_free(daemon->base);
}

static struct error *open_service(struct daemon *daemon)
{
    struct service *service = &daemon->service;
    struct error *error;

    if ((error = pool_new(daemon->base, service->config, serve, daemon, &service->pool)) ||
        (error = snapshot_catalog_new(daemon->base, service->pool, &service->snapshots)))
        return error;
    service->snapshot_queue =
        snapshot_queue_new(daemon->base, pool_backend(service->pool), service->snapshots);
    return NULL;
}

struct error *daemon_run(const struct config *config)
{
    __attribute__((cleanup(daemon_clear))) struct daemon daemon = {
        .base = xcheck(event_base_new()),
        .service.config = config,
        .listener = -1,
    };
    struct error *error;

    raise_descriptor_limit();
    watch_signals(&daemon);
    daemon.patience = alarm_new(daemon.base, on_patience_spent, &daemon);
    if ((error = socket_file_listen(config->socket, &daemon.listener)) ||
        (error = open_service(&daemon)))
        return error;
    alarm_set(daemon.patience, ADOPTION_SECONDS);
    if (event_base_dispatch(daemon.base) < 0)
        return error_new(ERROR_INTERNAL, "the event loop failed");
    return NULL;
}
