/*
 * The operations that last as long as their call: exec and the file operations. Each connects a
 * worker's pipes to the stream, waits for the run to end, and then sends the rest of the output.
 */
#pragma once

#include "daemon/guest/operation/operation.h"

operation_fn foreground_start;
