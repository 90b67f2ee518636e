/* The guest's background processes by name, and the operations that name them. */
#pragma once

#include "daemon/guest/operation/operation.h"

operation_fn roster_spawn;
operation_fn roster_follow;
operation_fn roster_feed;
operation_fn roster_resize;
operation_fn roster_signal;
operation_fn roster_list;
operation_fn roster_wait_timed;
