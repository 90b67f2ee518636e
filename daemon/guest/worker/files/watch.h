/* OPERATION_WATCH, on inotify. It ends when its folder is gone, or when its worker is killed. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn watch_folder;
