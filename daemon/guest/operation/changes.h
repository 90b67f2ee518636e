/* PID 1's part in saving and applying changes: what it alone knows, and the sessions. */
#pragma once

#include "daemon/guest/operation/operation.h"

/* It lives inside its owner, and starts as zeros. */
struct changes {
    struct guest *guest; /* NULL until it has begun */
    const struct account *own;
    int sessions; /* the file in which a worker leaves those of an archive, or -1 */
    bool has_moving_files;
};

/* Starts the request to a worker, which keeps the guest's own rights. Fails with errno. */
bool changes_begin(struct changes *changes, struct guest *guest, const struct account *own,
                   struct worker_request *worker_request);

/* Completes a request to save, once the processes have stopped, or all but some. */
void changes_take_moment(struct changes *changes, struct worker_request *worker_request,
                         bool some_run);

/* Completes the worker's `result`. Accepts changes that have not begun. */
void changes_end(struct changes *changes, struct buffer *result);
