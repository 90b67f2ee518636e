/* What a caller may ask for. Root and the daemon's own user are trusted, and may ask for anything.
 */
#pragma once

#include <sys/types.h>

#include "daemon/config/config.h"

struct caller {
    uid_t uid;
    gid_t gid;
};

bool policy_trusts(uid_t uid);

/* How many sandboxes this user may hold. UINT64_MAX is no bound of its own. */
uint64_t policy_max_sandboxes(const struct config *config, uid_t uid);

/*
 * Checks a call that puts `layer` over `profile`, which gives `result`. The error is `forbidden`,
 * with the line of [policy] that would allow it, if one would.
 */
struct error *policy_check(const struct config *config, struct caller caller,
                           const struct profile *profile, const json_t *layer,
                           const struct settings *result) MUST_USE;

/* Checks the host, with its port if that is not 80 or 443, that `repo` would be cloned from. */
struct error *policy_check_clone_host(const struct config *config, struct caller caller,
                                      const char *host) MUST_USE;
