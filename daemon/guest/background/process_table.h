/* The table of background processes by name, and the operations on them. */
#pragma once

#include "daemon/guest/io/pipe.h"
#include "daemon/guest/operation/operation.h"
#include "daemon/guest/process/leftover.h"

/*
 * Takes what a command left running, or NULL, and the pipes of its stdout and stderr. If there is
 * room, that becomes a process, named in `result` as PROCESS. If not, its output is discarded.
 */
void process_table_adopt(struct guest *guest, struct leftover *leftover,
                         const struct pipe_end *pipes, struct buffer *result);

operation_fn process_table_spawn;
operation_fn process_table_follow;
operation_fn process_table_feed;
operation_fn process_table_resize;
operation_fn process_table_signal;
operation_fn process_table_list;
operation_fn process_table_wait_timed;
