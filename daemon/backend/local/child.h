/* Work that may block, done in a copy of the daemon's process. Every child is reaped. */
#pragma once

#include "daemon/backend/backend.h"

struct children;

struct child_options {
    /*
     * Runs in the child, which has the daemon's memory but none of its descriptors, and whose
     * standard output and error are its report. It may execute a program instead of returning.
     */
    struct error *(*work)(const void *argument);
    const void *argument; /* needed only until child_start() returns */
    bool isolated;        /* it is PID 1, with mounts of its own and the right to change them */
    bool lasting;         /* it has succeeded, and runs on, once it closes its report unwritten */
    double seconds;       /* until it is killed, unless it has succeeded */
};

/* `report` is what the child wrote: after a failure, the reason. */
typedef void child_done_fn(void *context, bool succeeded, const char *report);

struct children *children_new(struct event_base *base);
void children_free(struct children *children); /* lasting children run on */

/* A cancel kills the child. */
struct job *child_start(struct children *children, const struct child_options *options,
                        child_done_fn *done, void *context);
