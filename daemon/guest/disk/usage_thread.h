/*
 * Takes measurements off the loop. It is a thread of PID 1 and not a worker, because no command
 * can kill or stop that, and it is there already when the sandbox reaches its `pids` limit.
 */
#pragma once

#include "daemon/guest/base/loop.h"
#include "daemon/guest/disk/disk_usage.h"

/*
 * Lives as long as the guest. Make it only once PID 1 has the rights that it keeps, since a thread
 * has capabilities of its own. NULL, with errno, on failure.
 */
struct meter *meter_new(struct loop *loop, struct tally *tally, loop_fn *done, void *context);

/* Sets the tally's total. Until `done`, the caller must change nothing in the tally. */
void meter_start(struct meter *meter);
