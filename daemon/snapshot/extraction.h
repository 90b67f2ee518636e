/*
 * Makes the archive of a snapshot that has only an image, for sandboxes whose scratch space is in
 * memory and so hides the image's. A container of that image, which serves no task, saves it.
 */
#pragma once

#include "daemon/sandbox/pool.h"

/* For the snapshot that `lease` starts from. The container is held to that lease's limits. */
struct job *extraction_start(struct event_base *base, struct pool *pool, const struct lease *lease,
                             job_done_fn *done, void *context);
