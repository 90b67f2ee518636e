/*
 * Enforces the `disk` limit where no quota does, and reports which commands hit it.
 *
 * Measuring visits every file, so it is slow; statfs is fast, but also counts other sandboxes. So
 * any drop in free space while the sandbox is busy is charged to it, and it is measured only when
 * that estimate passes its ceiling. The ceiling is the limit or, for a sandbox that is already over
 * the limit, its lowest use since it went over.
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
    uint64_t overruns;
    uint64_t full;
    struct space_request space;
    uint64_t granted;
};

/* Lives as long as the guest, and does nothing until it is set up. */
struct disk *disk_new(struct loop *loop, struct worker_pool *pool);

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
/* Leaves in `granted` the size that the new file may reach: too little if there is no room. */
bool disk_reserve(struct disk *disk, struct disk_user *user, const struct space_request *space);

/* Leaves in `used` the bytes that count against the limit, or UINT64_MAX if there is no limit. */
bool disk_measure(struct disk *disk, struct disk_user *user, uint64_t *used);

/* Whether the sandbox ran into the limit or filled a tmpfs since the user entered or was marked. */
void disk_mark(const struct disk *disk, struct disk_user *user);
bool disk_was_hit(const struct disk *disk, const struct disk_user *user, bool failed);
void disk_leave(struct disk *disk, struct disk_user *user); /* also if it never entered */
void disk_stop_waiting(struct disk_user *user);             /* for one that changes nothing */

/* What may be written without a reservation: a little, while the limit is far off. */
uint64_t disk_initial_grant(const struct disk *disk);
