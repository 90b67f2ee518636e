/*
 * Removes the back end's own short-lived containers (OWNED_UPLOAD) that a failed removal, a lost
 * reply or a killed daemon has left.
 */
#pragma once

#include "daemon/backend/docker/api/context.h"

struct janitor *janitor_new(struct docker *docker);
void janitor_free(struct janitor *janitor);

/* A new name for such a container, which the caller frees. No sweep touches it until its release.
 */
char *janitor_claim(struct janitor *janitor);
bool janitor_is_claimed(const struct janitor *janitor, const char *name);

/* Sweeps follow, less and less often, since the engine may finish a create late. */
void janitor_release(struct janitor *janitor, const char *name);
