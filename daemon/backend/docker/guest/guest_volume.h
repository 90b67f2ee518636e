/* The volume that holds the guest program for every sandbox. All waiters share one upload. */
#pragma once

#include "daemon/backend/docker/api/context.h"

struct guest_volume *guest_volume_new(struct docker *docker);

/* Every wait must have ended or been cancelled. */
void guest_volume_free(struct guest_volume *volume);

const char *guest_volume_name(const struct guest_volume *volume);

/* Starts a fill ahead of need, unless the volume is filled or retired. */
void guest_volume_prepare(struct guest_volume *volume);

/* Ends when the volume is filled, or a fill has failed. Cancelling it does not end the fill. */
struct job *guest_volume_wait(struct guest_volume *volume, backend_done_fn *done, void *context);

/* The next wait fills it again: after a prune, the engine makes it anew, empty. */
void guest_volume_invalidate(struct guest_volume *volume);

/* Before the volume is removed. Ends when no fill is under way. */
struct job *guest_volume_retire(struct guest_volume *volume, backend_done_fn *done, void *context);
