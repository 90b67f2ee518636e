/*
 * The operations that a worker carries out as some user, with pipes to the stream. A job waits for
 * its run, then for credit to send the last of the output.
 */
#pragma once

#include "daemon/guest/operation/operation.h"

operation_fn job_start_exec;
operation_fn job_start_read_file;
operation_fn job_start_write_file;
operation_fn job_start_tree; /* those that look at or change a file tree */
