/* Tells what has changed on the root since the container first started, with no list of its image.
 */
#pragma once

#include <sys/stat.h>

#include "daemon/guest/system/mounts.h"

struct origin {
    struct timespec time;
    bool moves_folders; /* a folder of the image can be renamed, and what is in it is untouched */
    bool marks_parents; /* a change shows in every folder above it */
};

/* `nanoseconds` is FIELD_ORIGIN. */
struct origin origin_find(uint64_t nanoseconds, const struct mount *root);

/* By its ctime, which no program can set. A folder changes when its names do. */
bool origin_has_changed(const struct origin *origin, const struct stat *status);

/* Whether anything below a folder can have changed, if no mount is there. */
bool origin_may_hold_changes(const struct origin *origin, const struct stat *folder);
