/* What the host's file system says about a path that an untrusted caller would mount. */
#pragma once

#include <stdbool.h>

#include "protocol/error.h"

/*
 * The engine follows links as root, at each start of a container. So it is not enough that `source`
 * has none now: only trusted users may be able to put one there. The error is `forbidden`.
 */
struct error *mount_source_check(const char *source) MUST_USE;

/* Whether something writable is, or may be, mounted below `source`. */
bool mount_source_has_writable_mount(const char *source);
