/* The storage areas that the sandbox can write to, apart from the caller's mounts. */
#pragma once

#include "daemon/guest/system/mounts.h"

/* One writable mount. It stays open, since its path may change. */
struct storage_area {
    const struct mount *mount;
    int fd;        /* O_PATH */
    int statfs_fd; /* on the same file system, to call statfs on */
    bool is_root;
    bool is_folder;
    bool watched;  /* no quota limits it, so the guest must */
    bool is_first; /* of those on its file system that are alike in being watched */
};

/* Lives as long as the guest, and borrows `mounts`. A `limit` of 0 is none. */
struct storage *storage_open(const struct mounts *mounts, uint64_t limit);

/* These never change anything, so any thread may call them. NULL if there is no such area. */
const struct storage_area *storage_at(const struct storage *storage, size_t index);
const struct storage_area *storage_find_watched(const struct storage *storage, int mount_id);

/* Free bytes on the file systems of the watched areas. */
uint64_t storage_free_space(const struct storage *storage);

/* The bytes in use within quotas. */
uint64_t storage_quota_used(const struct storage *storage);

/* A bit for each tmpfs or quota that has no bytes or no inodes left. */
uint64_t storage_full(const struct storage *storage);
