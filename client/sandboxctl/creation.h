/* Making a sandbox, as `create` and `run` both do. */
#pragma once

#include "client/sandboxctl/command.h"

/*
 * Calls `create` with `params`, to which it adds the settings' flags, and shows progress and
 * warnings on standard error. Returns an exit status. With 0, the caller owns `*sandbox`.
 */
int creation_run(struct invocation *invocation, json_t *params, json_t **sandbox);

/* Shows the warnings of a sandbox that was made from `params`. */
void creation_show_warnings(const json_t *params, const json_t *sandbox);
