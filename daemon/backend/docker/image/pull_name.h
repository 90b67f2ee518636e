/* Decides which image names may be pulled from a registry. */
#pragma once

#include <stdbool.h>

/*
 * False for ids, the default image and the daemon's own. Anyone could publish an image under such
 * a name, and it would not be the one that is meant.
 */
bool pull_name_is_pullable(const char *name);
