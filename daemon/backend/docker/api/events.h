/* Follows the engine's event stream. It keeps reconnecting, and so notices a restarted engine. */
#pragma once

#include "daemon/backend/docker/api/engine.h"

struct events;

struct events_handler {
    /* The engine answers, for the first time or after it was lost. */
    void (*available)(void *context);
    /* While it is true, no event is missed. */
    void (*following)(void *context, bool following);
    /* These come only while following; also after a gap, in which anything may have happened. */
    void (*images_changed)(void *context);
    /* Of anybody's container. `attributes` holds its name and labels, and is NULL after a gap. */
    void (*container_changed)(void *context, const json_t *attributes);
    void (*container_appeared)(void *context, const json_t *attributes);
};

/* Borrows `handler`. */
struct events *events_new(struct event_base *base, struct engine *engine,
                          const struct events_handler *handler, void *context);
void events_free(struct events *events);

/* The engine was lost, so a stream that looks open is not to be trusted. */
void events_interrupt(struct events *events);
