/*
 * Stops every process but the guest's own, for one user at a time, and holds new work back
 * meanwhile. It uses signals, since a sandbox's cgroup is read-only from inside.
 */
#pragma once

#include "daemon/guest/process/worker_pool.h"

/* It lives inside its owner, who fills in the first two fields. */
struct freezer_user {
    loop_fn *ready; /* called after a refusal, when it is time to ask again */
    void *context;
    bool is_partial; /* some process would not stop */
    struct list link;
};

/* Lives as long as the guest. */
struct freezer *freezer_new(struct loop *loop, struct worker_pool *pool);

/* Whether work that changes files may start. */
bool freezer_admits(struct freezer *freezer, struct freezer_user *user);

/* Whether the processes are now stopped for `user`. */
bool freezer_freeze(struct freezer *freezer, struct freezer_user *user);

/* Ends the user's wait, or lets go on what was stopped for it. Accepts one that has neither. */
void freezer_leave(struct freezer *freezer, struct freezer_user *user);
