/* Names with values: `env`, `forward_env` and `labels`. No error here quotes a value. */
#pragma once

#include "daemon/settings/value.h"

/* In both maps a member that is null is absent. */
extern const struct value_kind variables_env;
extern const struct value_kind variables_labels;

extern const struct value_kind variables_name;
extern const struct value_kind variables_name_list;

/* For a map in canonical form, in which a value that is not known is null. */
struct error *variables_check_bounds(const struct key *key, const json_t *map) MUST_USE;

/* A new map of the same names to null. */
json_t *variables_conceal(const json_t *map);

/* Adds to `env` those names that `stored` maps to null. */
void variables_add_unknown(json_t *env, const json_t *stored);

/* Whether `labels` has each of `wanted`, which may be NULL, with its value. */
bool variables_has_labels(const json_t *labels, const json_t *wanted);
