/* The pulls and builds in flight: one for each image, however many wait for it. */
#pragma once

#include "daemon/backend/docker/api/context.h"

struct fetches *fetches_new(struct docker *docker);

/* Every job must have ended or been cancelled. */
void fetches_free(struct fetches *fetches);

/*
 * Waits for the build of `name` from `folder`, or with a NULL `folder` for its pull, starting that
 * if need be. `progress` gets the log from its start. The work is abandoned when nobody waits.
 *
 * Without `progress`, work that has only just ended is not done again, and its outcome stands: the
 * warm pool looks again at each image event, and the work itself causes such events.
 */
struct job *fetches_wait(struct fetches *fetches, const char *name, const char *folder,
                         backend_progress_fn *progress, backend_done_fn *done, void *context);
