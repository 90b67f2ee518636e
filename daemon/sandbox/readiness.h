/*
 * Waits until a sandbox that has just started is fit for use: its `platform` can be run, and its
 * `ready_command` exits 0. It tries without end, so whoever waits must have a deadline.
 */
#pragma once

#include "daemon/sandbox/sandbox.h"

bool readiness_is_asked(const struct settings *settings);

/*
 * Cancel it as soon as the container is no longer ready. It keeps the sandbox's `last_try` up to
 * date, and fails with `not_ready` if the entrypoint does.
 */
struct job *readiness_wait(struct sandbox *sandbox, job_done_fn *done, void *context);
