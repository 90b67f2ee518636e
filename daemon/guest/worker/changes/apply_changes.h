/* WORKER_APPLY_CHANGES: reads a hostile archive of changes, and decides where each tree goes. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn apply_changes;
