#pragma once

#include <sys/stat.h>

#include <sys/types.h>

#include "daemon/guest/ipc/work.h"

/* OPERATION_LIST_DIR: sends one page down the request's standard output. */
work_fn list_dir;

/* Adds the result of OPERATION_STAT to `message`, and gives its MODE. A failure leaves errno. */
bool list_dir_describe(int folder, const char *name, struct buffer *message, struct stat *status);
