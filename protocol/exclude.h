/* The patterns of `exclude`, which mean the same in a guest and in a client. */
#pragma once

#include <stdbool.h>

/*
 * Whether the fnmatch `pattern` leaves out `path`, which is relative to the top of a copy. One with
 * no slash is for a name at any depth. A slash at its end does not count, but asks for a folder.
 */
bool exclude_matches(const char *pattern, const char *path, bool is_folder);
