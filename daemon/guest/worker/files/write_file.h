#pragma once

#include "daemon/guest/ipc/work.h"

/* ORDER_WRITE_FILE: takes the order's standard input to its end, and only then touches the file. */
work_fn write_file;

/* ORDER_UNDO: tidies up after a worker that died in the above. */
work_fn write_file_undo;
