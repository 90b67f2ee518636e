/* WORKER_READ_FILE: sends the content down the request's standard output. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn read_file;
