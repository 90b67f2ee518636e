/* WORKER_READ_ARCHIVE: packs a folder as a tar, in the order of dir_walk.h. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn read_archive;
