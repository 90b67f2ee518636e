#include "daemon/guest/disk/disk_usage.h"

#include <sys/fsuid.h>
#include <sys/param.h>
#include <sys/prctl.h>

bool disk_usage_is_pending(const struct disk_usage *usage, const struct stat *status)
{
    const struct file_id *pending_writes = (const struct file_id *)usage->pending_writes.data;

    for (size_t i = 0; i < usage->pending_writes.size / sizeof(*pending_writes); i++)
        if (pending_writes[i].inode == status->st_ino && pending_writes[i].device == status->st_dev)
            return true;
    return false;
}

uint64_t disk_usage_size(const struct disk_usage *usage, const struct storage_area *area,
                         const struct stat *status)
{
    /* The time of the last change is the one that no command can set. */
    if ((area->is_root && status->st_ctime < usage->since) || disk_usage_is_pending(usage, status))
        return 0;
    return (uint64_t)status->st_blocks * DEV_BSIZE;
}

void disk_usage_act_as(uid_t uid, gid_t gid)
{
    setfsgid(gid);
    setfsuid(uid);
    /* A change of ids resets this to the host's fs.suid_dumpable. */
    prctl(PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL);
}
