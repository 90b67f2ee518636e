/*
 * The networks that come with their first container and go with their last, of two kinds:
 *
 * - OWNED_GROUP joins a group's sandboxes, and leads nowhere else.
 * - OWNED_UPLINK stands in for `bridge` where a sandbox has a `hostname`. The engine tells that
 * name to all on a network, so on the shared one it would answer for others' `db`, or for
 * `pypi.org`.
 *
 * The engine would remove a network from under stopped containers, so the members are counted here.
 */
#pragma once

#include "daemon/backend/docker/network/network.h"

struct private_networks *private_networks_new(struct docker *docker, const json_t *ranges);
void private_networks_set_ranges(struct private_networks *networks, const json_t *ranges);

/* Every wait must have ended or been cancelled. */
void private_networks_free(struct private_networks *networks);

/* Whether `name` is that of such a network. */
bool private_networks_covers(const struct private_networks *networks, const char *name);

/*
 * Waits until the network exists. Whatever comes of it, `container` is a member until it leaves.
 * `in_doubt` says that the network may have been pruned.
 */
struct job *private_networks_join(struct private_networks *networks, const char *name,
                                  const char *container, bool in_doubt, network_fn *done,
                                  void *context);

/* For a container that is gone. Waits for the networks that go with it, and is NULL if none does.
 */
struct job *private_networks_leave(struct private_networks *networks, const char *container,
                                   backend_done_fn *done, void *context);

/* Looks for those that an earlier daemon left, counts their members, and removes the empty ones. */
void private_networks_review(struct private_networks *networks);

/* Reviews them, and waits until nothing is being made or removed. */
struct job *private_networks_settle(struct private_networks *networks, backend_done_fn *done,
                                    void *context);
