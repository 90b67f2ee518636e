/* One measurement of the sandbox's disk usage: which files count, and the sum so far. */
#pragma once

#include <sys/stat.h>

#include "daemon/guest/disk/storage.h"

struct file_id {
    uint64_t device;
    uint64_t inode;
};

struct disk_usage {
    const struct mounts *mounts;
    const struct storage *storage;
    int64_t since;
    uint64_t enough; /* the measurement stops once the total is above this */
    struct buffer
        pending_writes; /* struct file_id: those of write_file, which are accounted for apart */
    uint64_t total;
};

bool disk_usage_is_pending(const struct disk_usage *usage, const struct stat *status);

/* The bytes of a file in `area` that count: none for one that is still as the image has it. */
uint64_t disk_usage_size(const struct disk_usage *usage, const struct storage_area *area,
                         const struct stat *status);

/*
 * Gives the calling thread alone the file rights of these ids, if the guest may. Root without
 * DAC_OVERRIDE or SYS_PTRACE sees a user's folders and descriptors only in this way.
 */
void disk_usage_act_as(uid_t uid, gid_t gid);
