/* One measurement of what the sandbox has on disk: what counts, and the sum so far. */
#pragma once

#include <sys/stat.h>

#include "daemon/guest/disk/storage.h"

struct file_id {
    uint64_t device;
    uint64_t inode;
};

struct tally {
    const struct mounts *mounts;
    const struct places *places;
    int64_t since;
    uint64_t enough;      /* the measurement stops once the total is above this */
    struct buffer drafts; /* struct file_id: those of write_file, which are accounted for apart */
    uint64_t total;
};

/* The bytes of a file in `place` that count: none for one that is still as the image has it. */
uint64_t tally_size(const struct tally *tally, const struct place *place,
                    const struct stat *status);

/*
 * Gives the calling thread alone the file rights of these ids, if the guest may. Root without
 * DAC_OVERRIDE or SYS_PTRACE sees a user's folders and descriptors only in this way.
 */
void tally_act_as(uid_t uid, gid_t gid);
