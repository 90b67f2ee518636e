/*
 * Measures disk usage off the event loop. It is a thread of PID 1 rather than a worker, so no
 * command can kill or stop it, and it already exists when the sandbox reaches its `pids` limit.
 */
#pragma once

#include "daemon/guest/base/loop.h"
#include "daemon/guest/disk/disk_usage.h"

/*
 * Lives as long as the guest. Make it only once PID 1 has the rights that it keeps, since a thread
 * has capabilities of its own. NULL, with errno, on failure.
 */
struct usage_thread *usage_thread_new(struct loop *loop, struct disk_usage *usage, loop_fn *done,
                                      void *context);

/* Sets `usage->total`. The caller must leave `usage` alone until `done`. */
void usage_thread_start(struct usage_thread *thread);
