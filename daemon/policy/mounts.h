/* What a caller who is not trusted may mount. */
#pragma once

#include "daemon/policy/policy.h"

/* `result` are the settings that the call made from `profile`. The error is `forbidden`. */
struct error *policy_mounts_check(const struct policy *policy, const struct caller *caller,
                                  const struct settings *profile, const struct settings *result)
    MUST_USE;
