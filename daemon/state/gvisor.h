/* What a caller is told of a container whose guest has found itself under gVisor. */
#pragma once

#include "daemon/state/container_info.h"
#include "protocol/error.h"

/* Takes in the guest's `enum gvisor_trait`s, and adds to `unenforced` and `warnings` once. */
void gvisor_note(struct container_info *info, unsigned traits);

/* Whether files on its disk end when it stops. */
bool gvisor_loses_files(const struct container_info *info);

struct error *gvisor_check_snapshot(const struct container_info *info) MUST_USE;

/* Adds to a snapshot's sorted paths the tmpfs that the engine does not know of. */
void gvisor_add_excluded(const struct container_info *info, json_t *excluded);
