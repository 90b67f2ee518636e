/* Paths and the descriptions of files, between envd's forms and the daemon's. Pure. */
#pragma once

#include <jansson.h>

/* A file's metadata are its extended attributes that start with this. */
#define ENTRY_METADATA_PREFIX "e2b."

/* A new string. A relative path starts at the home of `user`, if one is named. */
json_t *entry_path(const char *path, const char *user);

/* New parameters for a file method, with root's rights as in envd. Either may be NULL. */
json_t *entry_params(const char *path, const char *user);

/* New parameters for a `stat` whose result entry_info() can take. */
json_t *entry_stat_params(const char *path, const char *user);

/* A new EntryInfo. */
json_t *entry_info(const json_t *status);

/* A new object, from a file's attributes. */
json_t *entry_metadata(json_t *attributes);
