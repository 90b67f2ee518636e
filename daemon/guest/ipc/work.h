/* A request from PID 1, as a worker's handlers see it. */
#pragma once

#include "daemon/guest/ipc/worker_request.h"
#include "daemon/guest/ipc/worker_shared.h"

struct work {
    struct bytes request;
    int *streams; /* WORKER_STREAMS of them; a handler may close one early */
    struct buffer reply;
    unsigned reports; /* to send with the reply */

    /* The worker's own, for as long as it lives. */
    struct worker_shared *shared;
    int socket;
    int program; /* the guest's executable */
    int null;
};

/* A handler may block, and leaves its result or a failure in `reply`. */
typedef void work_fn(struct work *work);
