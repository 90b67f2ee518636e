#include "daemon/base/service_manager.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <time.h>

#include "daemon/base/timer.h"

#define STATUS_SECONDS 5.0
#define BEATS_PER_WATCHDOG 4

struct service_manager {
    struct timer *beat;
    double interval;
    char *(*describe)(void *context);
    void *context;
};

struct error *service_manager_take_socket(int *listener)
{
    int count = sd_listen_fds(1);

    *listener = -1;
    if (count == 0)
        return NULL;
    if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, NULL, 0) <= 0 ||
        evutil_make_socket_nonblocking(SD_LISTEN_FDS_START) < 0)
        return error_new(ERROR_INVALID_PARAMS,
                         "socket activation must pass one listening Unix socket: give the unit one "
                         "ListenStream= with a path, and Accept=no");
    *listener = SD_LISTEN_FDS_START;
    return NULL;
}

/* It comes from the loop, so a loop that hangs is what the watchdog notices. */
static void beat(void *context)
{
    struct service_manager *service_manager = context;
    AUTO_FREE char *status = service_manager->describe(service_manager->context);

    if (sd_notifyf(0, "WATCHDOG=1\nSTATUS=%s", status) != 0)
        timer_set(service_manager->beat, service_manager->interval);
}

struct service_manager *service_manager_new(struct event_base *base,
                                            char *(*describe)(void *context), void *context)
{
    struct service_manager *service_manager = xmalloc(sizeof(*service_manager));
    uint64_t microseconds;

    *service_manager = (struct service_manager){timer_new(base, beat, service_manager),
                                                STATUS_SECONDS, describe, context};
    if (sd_watchdog_enabled(1, &microseconds) > 0)
        service_manager->interval =
            fmin(STATUS_SECONDS, (double)microseconds / 1e6 / BEATS_PER_WATCHDOG);
    timer_wake(service_manager->beat);
    return service_manager;
}

void service_manager_free(struct service_manager *service_manager)
{
    if (!service_manager)
        return;
    timer_free(service_manager->beat);
    free(service_manager);
}

void service_manager_ready(struct service_manager *service_manager)
{
    sd_notify(0, "READY=1");
    timer_wake(service_manager->beat);
}

void service_manager_reloading(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64,
               (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000);
}

void service_manager_stopping(struct service_manager *service_manager)
{
    sd_notify(0, "STOPPING=1");
    timer_wake(service_manager->beat);
}
