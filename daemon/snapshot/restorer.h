/* Gives each new container of a sandbox that starts from a snapshot the snapshot's archive. */
#pragma once

#include "daemon/sandbox/pool.h"

struct restorer;

/* Serves `pool` from now on. */
struct restorer *restorer_new(struct event_base *base, struct pool *pool);

/* After the pool. Accepts NULL. */
void restorer_free(struct restorer *restorer);
