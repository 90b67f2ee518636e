/* Paths inside the sandbox. The caller frees each string; each failure leaves errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "daemon/guest/system/mounts.h"

/*
 * Makes `path` absolute: `~` is `home`, and a relative one starts at `base`. The result has no `.`
 * or doubled slash, and no `..` unless that leads nowhere. It does not end in a slash.
 */
char *path_resolve_folder(const char *path, const char *base, const char *home);

/* The same for a field of a request, with its WORKDIR and HOME. An absent one is the workdir. */
char *path_of_folder_in_request(struct bytes request, enum field field);
char *path_in_request(struct bytes request, enum field field); /* keeps a folder's last slash */

/* These take absolute paths. */
char *path_parent(const char *path);
bool path_is_inside(const char *path, const char *folder); /* or is it, going by their text */
char *path_follow_links(const char *path); /* where a link leads, even to nothing; or NULL */

bool path_look_at(const char *path, struct stat *status); /* as lstat(), by rights.h */

/* Makes a folder and those above it. */
bool path_make_folders(const char *path);
bool path_make_parents(const char *path); /* only those above */

/* The same on behalf of a user, who gets the new ones. Any in the caller's mounts is EXDEV. */
bool path_make_folders_for(const char *path, uid_t uid, gid_t gid, const struct mounts *mounts);
