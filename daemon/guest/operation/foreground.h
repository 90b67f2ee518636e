/*
 * The operations that last as long as their call: exec and the file operations. Each connects a
 * worker's pipes to the stream, waits for the run to end, and then sends the rest of the output.
 */
#pragma once

#include "daemon/guest/operation/operation.h"

operation_fn foreground_exec;
operation_fn foreground_read_file;
operation_fn foreground_write_file;
operation_fn foreground_file_op; /* those that look at or change a file tree */
