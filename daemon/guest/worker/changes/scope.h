/*
 * Which of the sandbox's files a request to save or apply changes is about. Here and throughout
 * this folder, a path is absolute, leads through no link, and is empty for the root.
 */
#pragma once

#include "daemon/guest/system/mounts.h"

struct scope {
    struct mounts *mounts;
    char *workdir;
    char *home;
    char *tmp;
    struct buffer asked;    /* char *: the request's PATHs, whose last name may be a link */
    struct buffer patterns; /* const char *: its EXCLUDEs */
};

/* Borrows `request`. Links are followed now, so none that an archive makes later counts. */
struct scope scope_open(struct bytes request);
void scope_close(struct scope *scope);

const char *scope_asked(const struct scope *scope, uint64_t index); /* NULL past the last */

/* Whether it is the caller's, the engine's or the kernel's, and so never read or changed. */
bool scope_is_foreign(const struct scope *scope, const char *path);

/* The mount that is at `path` itself, or NULL; and whether there is any at or below it. */
const struct mount *scope_mount_at(const struct scope *scope, const char *path);
bool scope_has_mount_within(const struct scope *scope, const char *path);

/* Whether EXCLUDE names `path`, in the tree at `top`. The second asks of the folders above too. */
bool scope_excludes(const struct scope *scope, const char *top, const char *path, bool is_folder);
bool scope_hides(const struct scope *scope, const char *top, const char *path, bool is_folder);

/* Makes `path`, a buffer with a NUL after it, its own first `size` bytes and then `name`, if any.
 */
const char *scope_set_path(struct buffer *path, size_t size, const char *name);
