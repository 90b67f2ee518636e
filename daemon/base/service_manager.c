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

struct manager {
    struct alarm *beat;
    double interval;
    char *(*describe)(void *context);
    void *context;
};

struct error *manager_take_socket(int *listener)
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
    struct manager *manager = context;
    AUTO_FREE char *status = manager->describe(manager->context);

    if (sd_notifyf(0, "WATCHDOG=1\nSTATUS=%s", status) != 0)
        alarm_set(manager->beat, manager->interval);
}

struct manager *manager_new(struct event_base *base, char *(*describe)(void *context),
                            void *context)
{
    struct manager *manager = xmalloc(sizeof(*manager));
    uint64_t microseconds;

    *manager = (struct manager){alarm_new(base, beat, manager), STATUS_SECONDS, describe, context};
    if (sd_watchdog_enabled(1, &microseconds) > 0)
        manager->interval = fmin(STATUS_SECONDS, (double)microseconds / 1e6 / BEATS_PER_WATCHDOG);
    alarm_wake(manager->beat);
    return manager;
}

void manager_free(struct manager *manager)
{
    if (!manager)
        return;
    alarm_free(manager->beat);
    free(manager);
}

void manager_ready(struct manager *manager)
{
    sd_notify(0, "READY=1");
    alarm_wake(manager->beat);
}

void manager_reloading(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64,
               (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000);
}

void manager_stopping(struct manager *manager)
{
    sd_notify(0, "STOPPING=1");
    alarm_wake(manager->beat);
}
