#include "client/lib/heartbeat.h"

#include <errno.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

static struct timespec after(long milliseconds)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    milliseconds += now.tv_nsec / 1000000;
    return (struct timespec){now.tv_sec + milliseconds / 1000, milliseconds % 1000 * 1000000};
}

static void *run(void *context)
{
    struct sandboxd_heartbeat *heartbeat = context;
    pthread_mutex_lock(heartbeat->lock);
    while (!heartbeat->is_stopping) {
        struct timespec due = after(heartbeat->milliseconds);
        if (pthread_cond_timedwait(&heartbeat->told_to_stop, heartbeat->lock, &due) == ETIMEDOUT)
            heartbeat->beat(heartbeat->context);
    }
    pthread_mutex_unlock(heartbeat->lock);
    return NULL;
}

int sandboxd_heartbeat_start(struct sandboxd_heartbeat *heartbeat)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&heartbeat->told_to_stop, &monotonic);
    pthread_condattr_destroy(&monotonic);

    /* The program's signals must reach its own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&heartbeat->thread, NULL, run, heartbeat);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    heartbeat->process = cause ? 0 : getpid();
    return cause;
}

void sandboxd_heartbeat_stop(struct sandboxd_heartbeat *heartbeat)
{
    if (heartbeat->process != getpid())
        return;
    pthread_mutex_lock(heartbeat->lock);
    heartbeat->is_stopping = true;
    pthread_cond_signal(&heartbeat->told_to_stop);
    pthread_mutex_unlock(heartbeat->lock);
    pthread_join(heartbeat->thread, NULL);
    pthread_cond_destroy(&heartbeat->told_to_stop);
}
