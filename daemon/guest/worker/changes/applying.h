/* The state that the parts of WORKER_APPLY_CHANGES share. Their failures leave errno, or `fault`.
 */
#pragma once

#include "daemon/guest/worker/archive/archive_input.h"
#include "daemon/guest/worker/changes/losses.h"
#include "daemon/guest/worker/changes/scope.h"
#include "daemon/guest/worker/files/disk_reservation.h"

struct applying {
    struct scope scope;
    struct archive_input input;
    struct disk_reservation reservation;
    struct losses losses;
    uid_t uid; /* the worker's own */
    gid_t gid;

    /* The source had another, so what it says of the folder around is not about this one. */
    bool keeps_workdir;
    bool keeps_home;

    const char *top;    /* of the present tree */
    struct buffer path; /* where the work is, or has failed */
    struct buffer note; /* about the next entry, or empty */
    const char *fault;  /* what is wrong with the archive */
};

static inline const char *applying_path(const struct applying *applying)
{
    return (const char *)applying->path.data;
}

static inline bool applying_refuse(struct applying *applying, const char *fault)
{
    applying->fault = fault;
    return false;
}
