/* What `put` and `get` share. */
#pragma once

#include "client/sandboxctl/command.h"

extern const struct flag copy_flags[];
extern const struct flag copy_folder_flags[];

bool copy_is_text(const char *text);

/* New parameters from `copy_flags`, with no timeout unless one was given. */
json_t *copy_params(const struct invocation *invocation);

/* The last part of `path`, or NULL if the path can only be a folder's: `a/`, `.`, `..`. */
const char *copy_base_name(const char *path);

/* The same for a path in a sandbox, where `~` is a folder too. */
const char *copy_remote_base_name(const char *path);

/* The path of `name` in `folder`. The caller frees it. */
char *copy_join(const char *folder, const char *name);

/* `path` without the slashes at its end, unless it is the root. The caller frees it. */
char *copy_trim_slashes(const char *path);

/* Whether a target ends in a slash, and so takes a folder under the folder's own name. */
bool copy_goes_inside(const char *target);

/* Whether the daemon's error has the errno of this name. */
bool copy_error_is(const struct sandboxd_error *error, const char *name);

/* Whether other files may be copied in spite of the daemon's error. */
bool copy_error_concerns_one_file(const struct sandboxd_error *error);

/* If the daemon's error is that a path is a folder, that path; else NULL. */
const char *copy_folder_in_error(const struct sandboxd_error *error);
