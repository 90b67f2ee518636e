/* The table of background processes by name, and the operations on them. */
#pragma once

#include "daemon/guest/operation/operation.h"

operation_fn process_table_spawn;
operation_fn process_table_follow;
operation_fn process_table_feed;
operation_fn process_table_resize;
operation_fn process_table_signal;
operation_fn process_table_list;
operation_fn process_table_wait_timed;
