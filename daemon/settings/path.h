/* Paths, on the host and in a sandbox, taken as text: nothing here looks at a file. */
#pragma once

#include "daemon/settings/value.h"

extern const struct value_kind path_on_host;
extern const struct value_kind path_workdir;

/* A new path with no empty or `.` part and no final slash. `text` must be absolute, with no `..`.
 */
struct error *path_parse(const char *name, const char *text, char **path) MUST_USE;

/* The same, for a place in a sandbox where something may be mounted. */
struct error *path_parse_target(const char *name, const char *text, char **path) MUST_USE;

/* Whether `path` is `folder` or lies below it. */
bool path_within(const char *path, const char *folder);
