/* Disk space that a worker reserves with PID 1 before it writes, where no quota applies. */
#pragma once

#include <sys/stat.h>

#include "daemon/guest/ipc/work.h"

struct disk_reservation {
    struct work *work;
    const struct stat *replaced; /* the file that the write takes the place of, or NULL */
    uint64_t granted;
    uint64_t spent;
    bool is_described; /* PID 1 knows which file is being written */
};

/* Whether `file` may grow to `size`. It may wait for a measurement, and fails with errno. */
bool disk_reservation_covers(struct disk_reservation *reservation, int file, uint64_t size);

/* For a request that writes many files: the last took `size`, and the next may have the rest. */
void disk_reservation_spend(struct disk_reservation *reservation, uint64_t size);

/* The next file may be on another mount. */
void disk_reservation_change_folder(struct disk_reservation *reservation);
