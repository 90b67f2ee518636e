/* Disk space that a worker reserves with PID 1 before it writes, where no quota applies. */
#pragma once

#include <sys/stat.h>

#include "daemon/guest/ipc/work.h"

struct disk_reservation {
    struct work *work;
    const struct stat *replaced; /* the file that the write takes the place of, or NULL */
    uint64_t granted;
};

/* Whether `file` may grow to `size`. It may wait for a measurement, and fails with errno. */
bool disk_reservation_covers(struct disk_reservation *reservation, int file, uint64_t size);
