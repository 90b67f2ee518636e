/* OPERATION_REMOVE. It follows no link at or below its path, and enters no other mount. */
#pragma once

#include "daemon/guest/ipc/work.h"

work_fn remove_path;

/* Removes `name` from the folder `parent`, with all that is in it. */
bool remove_tree(int parent, const char *name);
