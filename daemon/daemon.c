#include "daemon/daemon.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/service_manager.h"
#include "daemon/base/timer.h"
#include "daemon/config/reload.h"
#include "daemon/methods/service/service.h"
#include "daemon/rpc/socket_file.h"

/* A phase ends when its work does, when its time is up, or during a stop, at another signal. */
enum phase {
    PHASE_ADOPTING, /* clients wait in the socket's backlog */
    PHASE_SERVING,
    PHASE_FINISHING,  /* calls in flight may still end by themselves */
    PHASE_CANCELLING, /* the rest are cancelled, and their answers sent */
    PHASE_REMOVING,
    PHASE_FLUSHING, /* the audit log */
    PHASE_STOPPED,
};

static const double phase_seconds[] = {
    [PHASE_ADOPTING] = 2,  [PHASE_FINISHING] = 2, [PHASE_CANCELLING] = 8,
    [PHASE_REMOVING] = 60, [PHASE_FLUSHING] = 3,
};

static const int signal_numbers[] = {SIGTERM, SIGINT, SIGHUP};

struct daemon {
    const struct config_flags *flags;
    struct config *config;
    struct event_base *base;
    struct service service;
    struct service_manager *manager;
    int listener;     /* until the server takes it */
    bool owns_socket; /* the file is the daemon's, not the service manager's */
    struct event *signals[COUNT_OF(signal_numbers)];
    enum phase phase;
    struct timer *next_phase;
};

static void end_phase(void *context)
{
    struct daemon *daemon = context;

    timer_wake(daemon->next_phase);
}

static void on_settled(void *context)
{
    const struct daemon *daemon = context;

    if (daemon->phase == PHASE_ADOPTING)
        end_phase(context);
}

static void on_drained(void *context)
{
    struct daemon *daemon = context;

    daemon->phase = PHASE_CANCELLING;
    end_phase(daemon);
}

static void close_socket(struct daemon *daemon)
{
    if (TAKE_LEAVING(daemon->owns_socket, false))
        unlink(daemon->config->socket);
    memory_close_at(&daemon->listener);
}

static void enter_phase(struct daemon *daemon, enum phase phase)
{
    struct service *service = &daemon->service;

    daemon->phase = phase;
    timer_clear(daemon->next_phase);
    if (phase != PHASE_SERVING && phase != PHASE_STOPPED)
        timer_set(daemon->next_phase, phase_seconds[phase]);

    switch (phase) {
    case PHASE_ADOPTING:
        break;
    case PHASE_SERVING:
        log_info("listening on %s",
                 daemon->owns_socket ? daemon->config->socket : "the socket that was passed in");
        service_start(service, daemon->base, TAKE_FD(daemon->listener));
        service_manager_ready(daemon->manager);
        break;
    case PHASE_FINISHING:
        close_socket(daemon);
        server_drain(service->server, on_drained, daemon);
        break;
    case PHASE_CANCELLING:
        server_cancel_calls(service->server);
        break;
    case PHASE_REMOVING:
        close_socket(daemon);
        server_free(TAKE(service->server));
        pool_stop(service->pool, end_phase);
        break;
    case PHASE_FLUSHING:
        audit_log_flush(service->audit_log, end_phase, daemon);
        break;
    case PHASE_STOPPED:
        event_base_loopbreak(daemon->base);
        break;
    }
}

static void on_next_phase(void *context)
{
    struct daemon *daemon = context;

    if (daemon->phase == PHASE_REMOVING && pool_is_removing(daemon->service.pool))
        log_warning("some containers are not removed yet; the next start removes them");
    enter_phase(daemon, daemon->phase + 1);
}

static void stop(struct daemon *daemon)
{
    if (daemon->phase > PHASE_SERVING) {
        end_phase(daemon);
        return;
    }
    log_info("stopping");
    service_manager_stopping(daemon->manager);
    enter_phase(daemon, daemon->phase == PHASE_SERVING ? PHASE_FINISHING : PHASE_REMOVING);
}

static void warn_of_stale_key(const char *key)
{
    log_warning("%s has changed, which takes a restart", key);
}

static void reload(struct daemon *daemon)
{
    if (daemon->phase == PHASE_SERVING)
        service_manager_reloading();

    AUTO_ERROR struct error *error =
        reload_config(daemon->config, daemon->flags, warn_of_stale_key);
    if (error) {
        log_error("the configuration was not reloaded, and the old one stays in force: %s",
                  error->message);
    } else {
        service_reconfigure(&daemon->service);
        log_info("the configuration was reloaded");
    }
    /* Whatever became of the rest: the file may have been rotated. */
    audit_log_reopen(daemon->service.audit_log, daemon->config->audit_log);
    if (daemon->phase == PHASE_SERVING)
        service_manager_ready(daemon->manager);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct daemon *daemon = context;

    (void)what;
    if (number != SIGHUP)
        stop(daemon);
    else if (daemon->phase <= PHASE_SERVING)
        reload(daemon);
}

static char *describe(void *context)
{
    const struct daemon *daemon = context;
    const struct pool *pool = daemon->service.pool;

    return xasprintf("%s; sandboxes: %zu, warm: %zu",
                     daemon->phase <= PHASE_SERVING ? "Serving" : "Stopping",
                     pool_sandbox_count(pool), warm_pool_ready_count(pool_warm(pool)));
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
    /* A closed connection, or a file that reaches its limit, is an error like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++) {
        daemon->signals[i] =
            xcheck(evsignal_new(daemon->base, signal_numbers[i], on_signal, daemon));
        evsignal_add(daemon->signals[i], NULL);
    }
}

static struct error *open_socket(struct daemon *daemon)
{
    struct error *error = service_manager_take_socket(&daemon->listener);

    if (error || daemon->listener >= 0)
        return error;
    error = socket_file_listen(daemon->config->socket, &daemon->listener);
    daemon->owns_socket = !error;
    return error;
}

static void daemon_clear(struct daemon *daemon)
{
    close_socket(daemon);
    service_manager_free(daemon->manager);
    service_close(&daemon->service);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++)
        event_free(daemon->signals[i]);
    timer_free(daemon->next_phase);
    event_base_free(daemon->base);
    config_free(daemon->config);
}

struct error *daemon_run(const struct config_flags *flags)
{
    __attribute__((cleanup(daemon_clear))) struct daemon daemon = {
        .flags = flags,
        .base = xcheck(event_base_new()),
        .listener = -1,
    };
    struct error *error;

    raise_descriptor_limit();
    watch_signals(&daemon);
    if ((error = config_load(flags, &daemon.config)) || (error = open_socket(&daemon)) ||
        (error = service_open(&daemon.service, daemon.base, daemon.config, on_settled, &daemon)))
        return error;
    daemon.manager = service_manager_new(daemon.base, describe, &daemon);
    daemon.next_phase = timer_new(daemon.base, on_next_phase, &daemon);
    enter_phase(&daemon, PHASE_ADOPTING);
    if (event_base_dispatch(daemon.base) < 0)
        return error_new(ERROR_INTERNAL, "the event loop failed");
    return NULL;
}
