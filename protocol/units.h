/* Sizes, durations and times, as callers and the configuration spell them. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* About 31 years: a longer duration is refused. */
#define UNITS_MAX_SECONDS 1e9

/* A whole number of bytes up to INT64_MAX, or a string: `4096`, `512m`, `2G`, `1.5GiB`, `10 MB`. */
bool units_size_from_json(const json_t *value, uint64_t *bytes);
bool units_size_from_text(const char *text, uint64_t *bytes);

/* A number from 0 to UNITS_MAX_SECONDS. */
bool units_seconds_from_json(const json_t *value, double *seconds);

/* A new string in RFC 3339, in UTC, to the millisecond, for seconds since the epoch. */
json_t *units_time_to_json(double seconds);

/* Reads RFC 3339, with any offset. */
bool units_time_from_text(const char *text, double *seconds);
