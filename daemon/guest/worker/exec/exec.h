/* WORKER_EXEC: runs a command, and returns when its first process has exited. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn exec_command;
