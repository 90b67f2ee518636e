/* A task's claim on a sandbox: who asked for what, and when. */
#pragma once

#include <sys/types.h>

#include "daemon/config/settings.h"

struct lease {
    uid_t owner;
    char *task_id;
    char *profile;
    const struct settings *settings; /* as asked for: the container settles what these leave open */
    double created_at;
};

/* Frees what a lease holds, and leaves it empty. */
void lease_clear(struct lease *lease);
