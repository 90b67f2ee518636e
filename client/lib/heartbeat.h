/* A thread that calls a function at intervals, whatever the program is busy with. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#pragma GCC visibility push(hidden)

/* The owner sets the first four. */
struct sandboxd_heartbeat {
    pthread_mutex_t *lock; /* held during each beat */
    long milliseconds;
    void (*beat)(void *context);
    void *context;

    pid_t process; /* that has the thread, or 0 */
    pthread_t thread;
    pthread_cond_t told_to_stop;
    bool is_stopping;
};

/* Returns 0, or an errno. */
int sandboxd_heartbeat_start(struct sandboxd_heartbeat *heartbeat);

/* Does nothing if it never started, or in a forked child. */
void sandboxd_heartbeat_stop(struct sandboxd_heartbeat *heartbeat);

#pragma GCC visibility pop
