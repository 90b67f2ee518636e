/* The stream of a process's events: its start, its output and its end. */
#pragma once

#include "daemon/gateway/e2b/envd/connect.h"

/*
 * `process` is as `spawn` or `list_processes` gave it. Unless it `is_new`, the output starts with
 * what no earlier stream was sent, as far as that is still kept.
 */
void process_events_start(struct connect *call, const json_t *process, bool has_terminal,
                          bool is_new);
