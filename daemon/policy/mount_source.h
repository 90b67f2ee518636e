/* What the host's file system says about a path that an untrusted caller would mount. */
#pragma once

#include "protocol/error.h"

/*
 * A `blocking_work_fn`. Takes an array of pairs: a source, and the sentence that refuses it if
 * something writable is mounted below it, or null if that is allowed. The error is `forbidden`.
 *
 * The engine follows links as root, at each start of a container. So it is not enough that a source
 * has none now: only trusted users may be able to put one there.
 */
struct error *mount_source_check(const void *sources, json_t **unused) MUST_USE;
