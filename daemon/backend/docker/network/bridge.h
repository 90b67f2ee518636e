/*
 * The one network that all sandboxes on `bridge` share, and on which they cannot reach each other.
 * A network each would use up the engine's address pools.
 */
#pragma once

#include "daemon/backend/docker/network/network.h"

#define BRIDGE_MTU_OPTION "com.docker.network.driver.mtu"

struct bridge *bridge_new(struct docker *docker);

/* What the engine calls it. Borrowed. */
const char *bridge_name(const struct bridge *bridge);

/* Every wait must have ended or been cancelled. */
void bridge_free(struct bridge *bridge);

/*
 * Looks for it each time, as a prune takes it whenever it is empty, and makes it if it is missing.
 * All who wait share one search: an engine that is asked twice at once makes two of one name.
 */
struct job *bridge_wait(struct bridge *bridge, network_fn *done, void *context);

/* Leaves it while any sandbox's container exists: a stopped one needs it to start. */
struct job *bridge_remove(struct docker *docker, backend_done_fn *done, void *context);

/* The rest is for any network that the daemon makes. */

/* Why it would not keep sandboxes apart, given the options of the engine's own bridge; or NULL. */
const char *bridge_find_leak(const json_t *usual);

/* Checks the engine's description of the network that has this name. */
struct error *bridge_check_found(const struct docker *docker, enum owned_kind kind,
                                 const char *name, const struct engine_reply *reply) MUST_USE;
