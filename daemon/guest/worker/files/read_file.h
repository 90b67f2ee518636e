/* ORDER_READ_FILE: sends the content down the order's standard output. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn read_file;
