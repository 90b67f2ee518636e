/* WORKER_WRITE_ARCHIVE: unpacks a tar into a folder, and stops at the first entry that fails. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn write_archive;
