/*
 * Tracks the back end's short-lived helper containers (OWNED_UPLOAD), and removes any that a failed
 * removal, a lost reply or a killed daemon has left behind.
 */
#pragma once

#include "daemon/backend/docker/api/context.h"

struct helper_containers *helper_containers_new(struct docker *docker);
void helper_containers_free(struct helper_containers *helpers);

/* A new name for such a container, which the caller frees. No prune touches it until its release.
 */
char *helper_containers_claim(struct helper_containers *helpers);
bool helper_containers_is_claimed(const struct helper_containers *helpers, const char *name);

/* Prunes follow, less and less often, since the engine may finish a create late. */
void helper_containers_release(struct helper_containers *helpers, const char *name);
