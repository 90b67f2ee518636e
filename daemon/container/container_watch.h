/*
 * Follows the back end's news of one container, for the losses that its link does not show. News
 * can be stale, so it only prompts a question, and the answer to that is what counts.
 */
#pragma once

#include "daemon/container/container_registry.h"

struct container_watch;

/* Neither may free the watch. */
struct container_watch_handler {
    /* Whether the daemon itself has had the container paused. */
    bool (*expects_pause)(void *context);
    /* BACKEND_PAUSED comes only for a pause that is not expected, and has lasted. */
    void (*seen)(void *context, enum backend_condition condition);
};

/* Borrows `name` and `handler`. It starts off duty. */
struct container_watch *container_watch_new(struct container_registry *registry, const char *name,
                                            const struct container_watch_handler *handler,
                                            void *context);
void container_watch_free(struct container_watch *watch);

/* Off duty, it keeps news for later. Either way, no answer to an earlier question is reported. */
void container_watch_set_enabled(struct container_watch *watch, bool enabled);
