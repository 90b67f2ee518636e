/* What a caller who is not trusted may mount. */
#pragma once

#include "daemon/base/blocking_job.h"
#include "daemon/policy/policy.h"

/* `result` are the settings that the call made from `profile`. The error is `forbidden`. */
struct error *policy_mounts_check(const struct policy *policy, const struct caller *caller,
                                  const struct settings *profile, const struct settings *result)
    MUST_USE;

/*
 * The rest of that check, which asks the host's file system and must pass before anything is
 * mounted. There is no job, but NULL, if the caller is trusted or mounts no path.
 */
struct job *policy_mounts_examine(struct blocking_pool *pool, const struct caller *caller,
                                  const struct settings *profile, const struct settings *result,
                                  blocking_job_done_fn *done, void *context);
