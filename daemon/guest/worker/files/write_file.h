#pragma once

#include "daemon/guest/ipc/work.h"

/* WORKER_WRITE_FILE: reads all of its input, and only then touches the file. */
work_fn write_file;

/* WORKER_UNDO: tidies up after a worker that died in the above. */
work_fn write_file_undo;
