/* One pull or build: it finds the credentials, sends the folder, and reads the engine's report. */
#pragma once

#include "daemon/backend/docker/api/context.h"
#include "daemon/backend/docker/image/fetch_log.h"
#include "daemon/base/blocking_job.h"

/* The job borrows all of it. */
struct fetch_spec {
    const char *name;
    const char *folder; /* to build from; NULL for a pull */
    struct fetch_log *log;
    void (*logged)(void *context); /* the log may have grown; it must not cancel the job */
};

/* A cancel closes the connection, at which the engine stops the work. */
struct job *fetch_start(struct docker *docker, struct blocking_pool *blocking,
                        const struct fetch_spec *spec, backend_done_fn *done, void *context);
