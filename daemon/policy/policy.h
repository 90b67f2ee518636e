/* What a caller who is not trusted may ask for. A trusted one may ask for anything. */
#pragma once

#include "daemon/policy/caller.h"
#include "daemon/settings/settings.h"

/* The [policy] section, with its defaults filled in. Each list is of strings. */
struct policy {
    json_t *profiles;
    const char *unmatched_profile; /* one that no wildcard admits, or NULL */
    json_t *profile_images;        /* those that the allowed profiles name, and do not build */
    json_t *images;
    json_t *mounts;
    json_t *networks;
    json_t *allow_hosts;
    json_t *clone_hosts;
    json_t *routes;
    uint64_t max_sandboxes_per_user;
    uint64_t max_persistent_per_user;
    double max_parked; /* seconds; 0 is no bound */
    bool build;
    bool trusted_only; /* the back end cannot keep users apart */
};

bool policy_allows_profile(const struct policy *policy, const char *name);

/* How many sandboxes this caller may hold. UINT64_MAX is no bound of its own. */
uint64_t policy_max_sandboxes(const struct policy *policy, const struct caller *caller);

/*
 * Checks a call that puts `layer` over `profile`, which gives `result`. The error is `forbidden`,
 * with the line of [policy] that would allow it, if one would.
 */
struct error *policy_check(const struct policy *policy, const struct caller *caller,
                           const struct profile *profile, const json_t *layer,
                           const struct settings *result) MUST_USE;

/* Checks the host, with its port if that is not 80 or 443, that `repo` would be cloned from. */
struct error *policy_check_clone_host(const struct policy *policy, const struct caller *caller,
                                      const char *host) MUST_USE;

/* Whether the caller may call `build`, name that image in a Dockerfile, and have a network there.
 */
struct error *policy_check_build(const struct policy *policy, const struct caller *caller) MUST_USE;
struct error *policy_check_base_image(const struct policy *policy, const struct caller *caller,
                                      const char *image) MUST_USE;
bool policy_gives_bridge(const struct policy *policy, const struct caller *caller);
