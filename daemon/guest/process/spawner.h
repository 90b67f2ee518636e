/* Starts workers: the guest's own program, run anew so that it is small and holds no secret. */
#pragma once

#include "daemon/guest/ipc/worker_shared.h"

/* The caller reaps the process, closes the socket and unmaps the shared memory. */
struct spawned {
    pid_t pid;
    uint32_t tag;
    int socket;
    struct worker_shared *shared;
};

/* Lives as long as the guest. Raises PID 1's limit on descriptors, which workers get as it was. */
struct spawner *spawner_new(void);

/* False, with errno, on failure. */
bool spawner_spawn(struct spawner *spawner, struct spawned *spawned);
