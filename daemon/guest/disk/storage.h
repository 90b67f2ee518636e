/* Where the sandbox can write, apart from the caller's mounts, and what statfs says of it. */
#pragma once

#include "daemon/guest/system/mounts.h"

/* The mounts that stay open, since their paths may change, and what holds their size down. */
struct place {
    const struct mount *mount;
    int fd;    /* O_PATH */
    int gauge; /* on the same file system, to call statfs on */
    bool is_root;
    bool is_folder;
    bool watched;  /* nothing holds it to the limit */
    bool is_first; /* of those on its file system that are alike in being watched */
};

/* Lives as long as the guest, and borrows `mounts`. A `limit` of 0 is none. */
struct places *places_open(const struct mounts *mounts, uint64_t limit);

/* These never change anything, so any thread may call them. NULL if there is no such place. */
const struct place *places_at(const struct places *places, size_t index);
const struct place *places_find_watched(const struct places *places, int mount_id);

/* Free bytes on the file systems of the watched places. */
uint64_t places_free_space(const struct places *places);

/* A bit for each tmpfs or quota that has no bytes or no inodes left. */
uint64_t places_full(const struct places *places);
