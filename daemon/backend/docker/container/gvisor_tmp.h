/*
 * gVisor hides an empty /tmp under a tmpfs, which no commit, revival or `disk` would cover. A
 * file in the folder prevents that. Where this fails, the guest finds the tmpfs and says so.
 */
#pragma once

#include "daemon/backend/docker/api/engine.h"

/* For a container that has not started. */
struct job *gvisor_tmp_keep(struct engine *engine, enum engine_lane lane, const char *container,
                            engine_reply_fn *done, void *context);
