/*
 * Makes a sandbox's file calls take turns. Each needs a process in the sandbox, so a burst of them
 * would use up its `pids`. They wait here and not in the guest, whose memory their input would
 * fill.
 *
 * A few run at once. One that proves slow lets another start, up to a share of `pids`. Those that
 * stream, at their client's pace, have a queue of their own, so they never hold up the others.
 */
#pragma once

#include "daemon/methods/service/service.h"

/* It lives inside its owner, who fills in the first two fields and zeroes the rest. */
struct file_turn {
    void (*ready)(void *context);
    void *context;
    struct file_queue *queue; /* NULL unless the turn is awaited or held */
    TAILQ_ENTRY(file_turn) link;
    bool waits;
    double started;
};

/* True if the turn is held now. If not, `ready` is called from the loop once it is. */
bool file_turn_take(struct service *service, const struct sandbox *sandbox, bool streams,
                    struct file_turn *turn);

/* Ends the turn, or the wait for it, while the sandbox exists. Accepts one that was never taken. */
void file_turn_leave(struct file_turn *turn);
