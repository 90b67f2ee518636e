/*
 * Notices that a container was stopped, paused or removed from outside. The back end's events can
 * be stale, so each one only prompts a check of the container's real condition.
 */
#pragma once

#include "daemon/container/container_registry.h"

struct container_watch;

/* Whether the daemon itself has had the container paused. */
enum expected_pause {
    EXPECTED_NONE,
    EXPECTED_BRIEF, /* it is checked until it ends */
    EXPECTED_LASTING,
};

/* Neither may free the watch. */
struct container_watch_handler {
    enum expected_pause (*expects_pause)(void *context);
    /* BACKEND_PAUSED comes at once if that is expected to last, and else only if it is not
     * expected, and has lasted. */
    void (*seen)(void *context, const struct backend_examination *found);
};

/* Borrows `name` and `handler`. It starts disabled, and keeps the name in the registry. */
struct container_watch *container_watch_new(struct container_registry *registry, const char *name,
                                            const struct container_watch_handler *handler,
                                            void *context);
void container_watch_free(struct container_watch *watch);

/* As if an event had come. */
void container_watch_prompt(struct container_watch *watch);

/* While it is disabled, events wait. Either way, a check that is under way is dropped. */
void container_watch_set_enabled(struct container_watch *watch, bool enabled);
