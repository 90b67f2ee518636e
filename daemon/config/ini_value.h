/* Values as they are typed in the configuration: comments, quotes, words for true, and lists. */
#pragma once

#include "daemon/settings/value.h"

/*
 * Makes a new value in canonical form. For a list or map, `earlier` is what the key's earlier lines
 * gave, or NULL. Where the key takes a string, an empty one gives JSON's null.
 */
struct error *ini_value_parse(const struct key *key, const char *typed, const json_t *earlier,
                              json_t **result) MUST_USE;
