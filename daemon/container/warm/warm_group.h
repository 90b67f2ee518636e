/* The warm containers of one kind: it keeps their number up, and their image current. */
#pragma once

#include "daemon/container/container.h"

struct reserve;

struct reserve_handler {
    void (*wake)(void *context); /* call reserve_advance() soon */
    void (*discard)(void *context, struct container *container);
};

/* It starts out wanting none. */
struct reserve *reserve_new(struct fleet *fleet, const struct settings *settings,
                            const struct reserve_handler *handler, void *context);

/* Forgets the containers that it has. */
void reserve_free(struct reserve *reserve);

/* Discards any surplus at once. `asked` says that a call wants it, so `pull: always` applies. */
void reserve_want(struct reserve *reserve, uint64_t count, bool asked);

/* Looks the image up again, and tries again where it had failed. */
void reserve_refresh(struct reserve *reserve);

void reserve_advance(struct reserve *reserve);

/* A ready container for that image and settings_start_key(), which the caller then owns, or NULL.
 */
struct container *reserve_take(struct reserve *reserve, const struct image *image, const char *key);

/* True if these settings ask for what it keeps, from the same source. */
bool reserve_is_for(const struct reserve *reserve, const struct settings *settings);

const struct settings *reserve_settings(const struct reserve *reserve);
uint64_t reserve_wanted(const struct reserve *reserve);

/* 0 while it is not known whether their image is current. */
size_t reserve_ready_count(const struct reserve *reserve);

/* What went wrong, while it waits to try again; else NULL. */
const struct error *reserve_error(const struct reserve *reserve);
