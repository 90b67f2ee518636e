/*
 * Path look-ups for a worker that may be elevated (see identity.h). Before they follow a link that
 * anyone but root could have put there, they lower it to the user's own rights for the rest of the
 * request. They go by descriptor, so a link cannot be swapped in behind them. For any other worker
 * they are the plain system calls. Each failure leaves errno.
 */
#pragma once

/* As openat(). `flags` must have O_PATH or O_DIRECTORY. */
int rights_open(int start, const char *path, int flags);

/* The folder and the `name` to give an *at() call for an absolute path. AT_FDCWD is no failure. */
int rights_open_parent(const char *path, const char **name);

char *rights_real_path(const char *path); /* as realpath(); the caller frees it */

/* For a caller that follows that link by itself. */
void rights_pass_link(int folder, const char *name);
