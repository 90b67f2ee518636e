/* The [policy] section, with its defaults filled in. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/config/document.h"

/* Each list is of strings. */
struct policy {
    json_t *profiles;
    json_t *images;
    json_t *mounts;
    json_t *networks;
    json_t *allow_hosts;
    json_t *clone_hosts;
    uint64_t max_sandboxes_per_user;
};

/* Fills in `config->policy`, given its profiles. The caller frees it even on failure. */
struct error *policy_lists_build(const struct document *document, struct config *config) MUST_USE;
void policy_lists_free(struct policy *policy); /* accepts NULL */

/* Whether `name` is among `patterns`, in which `*` stands for any text. */
bool policy_lists_match(const json_t *patterns, const char *name);
