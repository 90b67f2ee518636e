#include "daemon/guest/worker/files/disk_reservation.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/guest/system/mounts.h"

static bool describe(const struct allowance *allowance, int file, struct claim *claim)
{
    const struct stat *replaced = allowance->replaced;
    struct stat status;

    if (fstat(file, &status) < 0)
        return false;
    *claim = (struct claim){mounts_id_holding(file), status.st_dev, status.st_ino};
    if (replaced && replaced->st_nlink == 1) {
        claim->replaced = (uint64_t)replaced->st_blocks * DEV_BSIZE;
        claim->replaced_at = replaced->st_ctime;
    }
    return true;
}

bool allowance_covers(struct allowance *allowance, int file, uint64_t size)
{
    struct work *work = allowance->work;
    struct order answer;

    if (size <= allowance->granted || size <= message_number(work->order, ORDER_ADVANCE, 0) ||
        !message_has(work->order, FIELD_WATCHED))
        return true;
    if (allowance->granted == 0 && !describe(allowance, file, &work->slate->claim))
        return false;
    work->slate->claim.size = size;
    order_send_report(work->socket, REPORT_CLAIM, (struct bytes){0});
    errno = ECANCELED;
    if (!order_receive(work->socket, &answer))
        return false;
    allowance->granted = message_number(buffer_bytes(&answer.message), FIELD_SIZE, 0);
    order_clear(&answer);
    errno = ENOSPC;
    return size <= allowance->granted;
}
