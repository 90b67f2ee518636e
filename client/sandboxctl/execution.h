/* Running a command in a sandbox, as `exec` and `run` both do. */
#pragma once

#include "client/sandboxctl/command.h"

extern const struct flag execution_flags[];

/*
 * Adds to `params` those of an `exec` call that come from `execution_flags`, and from the operands
 * that name a program. Returns an exit status.
 */
int execution_prepare(const struct invocation *invocation, json_t *params);

/* Makes the call, and returns the status to exit with. */
int execution_run(struct invocation *invocation, const json_t *params);
