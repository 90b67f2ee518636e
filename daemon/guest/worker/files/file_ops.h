/* WORKER_FILE_OP: stat, list_dir, make_dir, make_link, remove, move and watch. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn file_ops_handle;
