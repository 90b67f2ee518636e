#pragma once

#include <sys/types.h>

#include "daemon/guest/ipc/work.h"

/* OPERATION_LIST_DIR: sends one page down the order's standard output. */
work_fn tree_list;

/* Adds the result of OPERATION_STAT to `message`, and gives its MODE. A failure leaves errno. */
bool tree_list_describe(int folder, const char *name, struct buffer *message, mode_t *mode);
