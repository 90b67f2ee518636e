/* The files in watched areas that the sandbox's processes hold open, each counted once. */
#pragma once

#include "daemon/guest/disk/disk_usage.h"

struct open_files {
    uint64_t deleted; /* bytes that no walk can find */
    uint64_t named;
    uint64_t pending; /* in gVisor's overlay, whose other files are in neither of those */
};

/* Blocks. */
struct open_files open_files_measure(const struct disk_usage *usage);
