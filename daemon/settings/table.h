/* The table of settings. Its rows come from `x-setting` in protocol/openrpc.json. */
#pragma once

#include "daemon/settings/settings.h"
#include "daemon/settings/value.h"

/* How a layer's value meets the one below it. */
enum setting_merge {
    MERGE_REPLACE,
    MERGE_BY_KEY,
    MERGE_SOURCE,       /* replaces; a new value clears the other source, unless both are named */
    MERGE_CAPABILITIES, /* `cap_add` becomes the set in force, and `cap_drop` only tells why */
};

enum setting_time {
    FIXED_AT_START, /* part of the start key */
    NOT_FIXED,
};

/* The change to a profile's value that a caller who is not trusted may make. */
enum setting_rule {
    RULE_NO_CHANGE,
    RULE_ANY,
    RULE_CLEAR,    /* to null */
    RULE_LOWER,    /* but not to 0 */
    RULE_TIGHTEST, /* to the row's `tightest` */
    RULE_FEWER,    /* some of the profile's items */
    RULE_IMAGE,
    RULE_USER,
    RULE_NETWORK,
    RULE_HOSTS,
    RULE_ROUTES,
    RULE_PORTS,
    RULE_MOUNTS,
};

#define SETTING_NO_FIELD SIZE_MAX

struct setting {
    struct key key;
    size_t field;         /* the offset in `struct settings` of a field that suits the shape */
    const char *standard; /* the built-in default, as canonical JSON */
    enum setting_merge merge;
    enum setting_time time;
    enum setting_rule rule;
    const char *tightest; /* as JSON */
};

/* NULL past the last row, and for an unknown name. */
const struct setting *setting_at(size_t index);
const struct setting *setting_find(const char *name);

/* A new value. */
json_t *setting_default(const struct setting *setting);
