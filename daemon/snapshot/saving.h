/* Has a guest save the workdir, the home and /tmp, and stores that archive in the state directory.
 */
#pragma once

#include "daemon/container/container.h"
#include "daemon/state/store.h"

struct saving_spec {
    struct event_base *base;
    struct store *store;
    const struct container *container; /* ready; if that ends, the caller must cancel the job */
    bool with_root;                    /* what has changed elsewhere on the root too */
    uint64_t bound;                    /* bytes; 0 is none */
};

struct saved {
    const char *partial; /* synced, and removed after the callback: see store_name_archive() */
    uint64_t size;
    struct bytes result; /* the guest's */
};

typedef void saving_done_fn(void *context, const struct error *error, const struct saved *saved);

struct error *saving_start(const struct saving_spec *spec, saving_done_fn *done, void *context,
                           struct job **job) MUST_USE;
