/* What `put` and `get` share. */
#pragma once

#include "client/sandboxctl/command.h"

extern const struct flag copy_flags[];

/* New parameters from `copy_flags`, with no timeout unless one was given. */
json_t *copy_params(const struct invocation *invocation);

/* The last part of `path`, or NULL if the path can only be a folder's: `a/`, `.`, `..`. */
const char *copy_base_name(const char *path);

/* The same for a path in a sandbox, where `~` is a folder too. */
const char *copy_remote_base_name(const char *path);

/* The path of `name` in `folder`. The caller frees it. */
char *copy_join(const char *folder, const char *name);

/* Reports that `path` is a folder, and returns STATUS_FAILED. */
int copy_refuse_folder(const char *path);

/* If the daemon's error is that a path is a folder, that path; else NULL. */
const char *copy_folder_in_error(const struct sandboxd_error *error);
