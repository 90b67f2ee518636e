/* PATH: a list of folders, separated by colons. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The next place to look for `name`. `*folders` starts as the list, or NULL. Does not allocate. */
bool search_path_next(const char **folders, const char *name, char path[static PATH_MAX]);

/*
 * The entries that the login shell put before the system's, then the image's, then the rest, each
 * once. Either may be NULL. The caller frees it.
 */
char *search_path_merge(const char *login, const char *image);
