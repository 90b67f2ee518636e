/* ORDER_TREE: the operations that look at or change a file tree. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn tree_work;
