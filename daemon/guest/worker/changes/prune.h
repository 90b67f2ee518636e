/*
 * Removes what a source no longer has, but for mounts, what is foreign or excluded, and the folders
 * that lead to those. Each works at the path in `applying`, and follows no link.
 */
#pragma once

#include "daemon/guest/worker/changes/applying.h"

/* Removes `name`, as far as it may. */
bool prune_name(struct applying *applying, int folder, const char *name);

/* Removes all that `folder` holds but `names`, which are strings one after another. */
bool prune_folder(struct applying *applying, int folder, struct bytes names);
