/* Room on a watched disk, which a worker asks PID 1 for before it writes. */
#pragma once

#include <sys/stat.h>

#include "daemon/guest/ipc/work.h"

struct allowance {
    struct work *work;
    const struct stat *replaced; /* the file that the write takes the place of, or NULL */
    uint64_t granted;
};

/* Whether `file` may grow to `size`. It may wait for a measurement, and fails with errno. */
bool allowance_covers(struct allowance *allowance, int file, uint64_t size);
