/* Finds the parts of a file that are not holes. */
#pragma once

#include <sys/stat.h>

#include "protocol/buffer.h"

/* Adds a `struct data_run` for each. Fails with errno: ETIMEDOUT if that takes too long. */
bool holes_find_runs(int file, const struct stat *status, struct buffer *runs);
