/* Stacking a layer on a set of values: an object with every setting in canonical form. */
#pragma once

#include "protocol/error.h"

/* A new object, which shares what did not change. */
struct error *layer_merge(const json_t *values, const json_t *layer, json_t **result) MUST_USE;

/* As settings_conflict(). */
const char *layer_conflict(const json_t *values, const json_t *layer);
