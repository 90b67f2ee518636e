/*
 * The back end that needs no engine: the guest runs under bubblewrap, on the host's /usr.
 *
 * A sandbox is a folder and, while it runs, a bubblewrap process. The daemon keeps nothing else
 * about it, so a restart loses nothing.
 */
#pragma once

#include "daemon/backend/backend.h"
#include "daemon/base/blocking_job.h"

extern const struct backend_type local_backend;

/* For this folder's files. */

struct local {
    struct backend backend;
    struct event_base *base;
    char *sandboxes; /* these three are folders, with an entry for each name */
    char *persistent;
    char *volumes;
    struct blocking_pool *blocking;
    struct job *first_probe;
    char *version;    /* bubblewrap's; NULL unless the last probe passed */
    double probed_at; /* by timer_now() */
    struct backend_listener listener;
    void *context;
};

static inline struct local *local_of(struct backend *backend)
{
    return (struct local *)backend;
}
