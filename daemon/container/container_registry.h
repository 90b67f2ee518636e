/*
 * The containers that this daemon knows of, by name. Any other container that its state directory
 * owns is a stray, left by a crash or by a lost reply, and the fleet sweeps it away.
 */
#pragma once

#include "daemon/backend/backend.h"

struct fleet;
struct fleet_watch;

/* Borrows `backend`, and copies `owner`. Enlist what must stay before the loop next runs. */
struct fleet *fleet_new(struct event_base *base, struct backend *backend, const char *owner);
void fleet_free(struct fleet *fleet); /* accepts NULL */

struct event_base *fleet_base(const struct fleet *fleet);
struct backend *fleet_backend(const struct fleet *fleet);

/* A new name, which is not yet enlisted. The caller frees it. */
char *fleet_new_name(const struct fleet *fleet);

/* A name is enlisted from before its container is made until that is gone. */
void fleet_enlist(struct fleet *fleet, const char *name);
void fleet_discharge(struct fleet *fleet, const char *name);

/* `changed` hears that the container may not be as it was, and only takes note. Borrows `name`. */
struct fleet_watch *fleet_watch(struct fleet *fleet, const char *name,
                                void (*changed)(void *context), void *context);
void fleet_watch_drop(struct fleet_watch *watch);

/* The back end's news, as `struct backend_listener` gives it. */
void fleet_note_appeared(struct fleet *fleet, const char *name);
void fleet_note_changed(struct fleet *fleet, const char *name);

/* Looks for strays now, and then less and less often. */
void fleet_sweep(struct fleet *fleet);
