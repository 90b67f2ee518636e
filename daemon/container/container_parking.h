/*
 * The part of a container's states that pauses and stops it, for container.c.
 *
 * Every step can be repeated. So whenever it is unknown how one ended, as after a lost reply or a
 * restart of the daemon, an attach finds out how the container is, and the way goes on from there.
 */
#pragma once

#include "daemon/container/container.h"

void container_parking_begin_work(struct container *container);

/* The present state's work has ended. False if what follows has nothing to do with parking. */
bool container_parking_concludes(struct container *container, enum container_state *next);

/* For one at rest: the next step towards what its owner wants, or else its present state. */
enum container_state container_parking_next(const struct container *container);

/* True if finding it in that condition is no loss, since it is parked. */
bool container_parking_explains(struct container *container, enum backend_condition condition);
