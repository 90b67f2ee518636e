/*
 * Follows the back end's news of one container, for the losses that its link does not show. News
 * can be stale, so it only prompts a question, and the answer to that is what counts.
 */
#pragma once

#include "daemon/container/container_registry.h"

struct lookout;

/* Neither may free the lookout. */
struct lookout_handler {
    /* Whether the daemon itself has had the container paused. */
    bool (*expects_pause)(void *context);
    /* BACKEND_PAUSED comes only for a pause that is not expected, and has lasted. */
    void (*seen)(void *context, enum backend_condition condition);
};

/* Borrows `name` and `handler`. It starts off duty. */
struct lookout *lookout_new(struct fleet *fleet, const char *name,
                            const struct lookout_handler *handler, void *context);
void lookout_free(struct lookout *lookout);

/* Off duty, it keeps news for later. Either way, no answer to an earlier question is reported. */
void lookout_set_duty(struct lookout *lookout, bool on_duty);
