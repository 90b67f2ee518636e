/*
 * Holds the sandbox to its `disk` limit where no quota does, and tells who ran into it.
 *
 * A measurement is dear, and statfs is cheap but covers the sandbox's neighbours too. So each fall
 * in free space while the sandbox is busy is taken to be its own, until that would put it past its
 * ceiling, and only then is it measured. The ceiling is the limit or, for a sandbox that is already
 * over that, the least that it has held since.
 */
#pragma once

#include "daemon/guest/process/worker_pool.h"
#include "daemon/guest/system/mounts.h"

/* A command's or a write's use of the disk. It lives inside its owner, who fills in two fields. */
struct disk_user {
    loop_fn *ready;
    void *context;

    struct list link;
    struct list wait_link;
    uint64_t awaited; /* the number of the measurement */
    uint64_t breaches;
    uint64_t full;
    struct claim claim;
    uint64_t granted;
};

/* Lives as long as the guest, and does nothing until it is set up. */
struct disk *disk_new(struct loop *loop, struct crew *crew);

/* Only the first success counts. A `limit` of 0 is none. False, with errno, on failure. */
bool disk_set_up(struct disk *disk, const struct mounts *mounts, uint64_t limit, int64_t since,
                 bool is_new);
bool disk_is_watched(const struct disk *disk); /* at all */
bool disk_lacks_quota(const struct disk *disk);

/*
 * Each of these returns false if the answer must wait. `ready` then follows, unless the user
 * leaves, and the call is to be made again.
 */
bool disk_enter(struct disk *disk, struct disk_user *user);
bool disk_settle(struct disk *disk, struct disk_user *user); /* all that it wrote has been judged */
/* Leaves in `granted` the size that the draft may reach: too little if there is no room. */
bool disk_claim(struct disk *disk, struct disk_user *user, const struct claim *claim);

/* Whether the sandbox ran into the limit or filled a tmpfs since the user entered. */
bool disk_was_hit(const struct disk *disk, const struct disk_user *user, bool failed);
void disk_leave(struct disk *disk, struct disk_user *user); /* also if it never entered */

/* What a draft may hold without a claim: a little, while the limit is far off. */
uint64_t disk_advance(const struct disk *disk);
