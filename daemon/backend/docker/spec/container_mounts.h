/* Turns a layout and the `mounts` setting into the engine's `Mounts`, `Binds` and `Tmpfs`. */
#pragma once

#include "daemon/backend/docker/spec/container_body.h"

/* New items. A folder that is missing is refused by the engine, and not made. */
json_t *container_mounts_guest(const struct ownership *ownership, const char *volume,
                               bool read_only);
json_t *container_mounts_folder(const char *source, const char *target, bool read_only);
json_t *container_mounts_callers(const struct ownership *ownership, struct mount mount);

/* Adds the caller's mounts and the layout's to a `HostConfig` that has `Mounts`. */
void container_mounts_add(json_t *host, const struct container_plan *plan);

/*
 * Only `Binds` can carry `z` and `Z`, and for those the engine makes a missing folder, or a volume
 * with no label. So a container with container_mounts_callers() must have been made first.
 */
bool container_mounts_need_trial(const struct settings *settings);

/* What `Binds` cannot spell. */
struct error *container_mounts_check(const struct settings *settings) MUST_USE;
