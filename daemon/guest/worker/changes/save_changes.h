/* WORKER_SAVE_CHANGES: chooses the trees that a request asks for, and packs them in one archive. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn save_changes;
