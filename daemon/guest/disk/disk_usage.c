#include "daemon/guest/disk/disk_usage.h"

#include <sys/fsuid.h>
#include <sys/param.h>
#include <sys/prctl.h>

static bool is_draft(const struct tally *tally, const struct stat *status)
{
    const struct file_id *drafts = (const struct file_id *)tally->drafts.data;

    for (size_t i = 0; i < tally->drafts.size / sizeof(*drafts); i++)
        if (drafts[i].inode == status->st_ino && drafts[i].device == status->st_dev)
            return true;
    return false;
}

uint64_t tally_size(const struct tally *tally, const struct place *place, const struct stat *status)
{
    /* The time of the last change is the one that no command can set. */
    if ((place->is_root && status->st_ctime < tally->since) || is_draft(tally, status))
        return 0;
    return (uint64_t)status->st_blocks * DEV_BSIZE;
}

void tally_act_as(uid_t uid, gid_t gid)
{
    setfsgid(gid);
    setfsuid(uid);
    /* A change of ids resets this to the host's fs.suid_dumpable. */
    prctl(PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL);
}
