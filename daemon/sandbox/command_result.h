/* How a command ended, from its guest's result. */
#pragma once

#include "daemon/rpc/call.h"

/*
 * A new object with `exit_code`, `reason`, and `errno` if it did not start. `why` says what it
 * means if the command was killed.
 */
json_t *command_ending(struct bytes result, enum call_interrupt why);

/* The same for one that was killed. */
json_t *command_killed(enum call_interrupt why);

/* A new array of names. */
json_t *command_limits_hit(struct bytes result);
