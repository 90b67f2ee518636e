/*
 * Unpacks one tree of an archive of changes. It goes from folder to folder by descriptor and by
 * single names, so no name in the archive and no link can lead it out of the tree.
 */
#pragma once

#include "daemon/guest/worker/changes/applying.h"

/* Its owner sets `folder` to -1, and zeroes the rest. */
struct tree_cursor {
    int folder; /* the last level's */
    struct buffer levels;
    char *skipped; /* a path, in which no entry is made */
    bool has_entries;
};

/* Makes the entry, whose name is a path below the top in `applying`, and takes its content. */
bool apply_tree_add(struct applying *applying, struct tree_cursor *cursor,
                    const struct tar_entry *entry);

/* Removes the top, which the source does not have. */
bool apply_tree_remove(struct applying *applying, struct tree_cursor *cursor);

/* Gives the folders that are still open their modes and times. */
bool apply_tree_end(struct applying *applying, struct tree_cursor *cursor);

void apply_tree_clear(struct tree_cursor *cursor);
