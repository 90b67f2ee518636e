/* Running a command in a sandbox: what `exec`, `run`, `shell`, `spawn` and `logs` share. */
#pragma once

#include "client/sandboxctl/command.h"

extern const struct flag execution_command_flags[]; /* what to run, and for how long */
extern const struct flag execution_stream_flags[];  /* of a command that is waited for */
extern const struct flag execution_context_flags[]; /* its variables, user and folder */

/*
 * Adds to `params` those that come from `execution_command_flags`, and from the operands that name
 * a program. Returns an exit status.
 */
int execution_add_command(const struct invocation *invocation, json_t *params);

/* Turns a `tty` of true in `params` into the user's size and TERM, and drops one of false. */
void execution_add_terminal(const struct invocation *invocation, json_t *params);

/* Asks for no timeout unless one was given, and without --json for a stream of exact bytes. */
void execution_add_defaults(const struct invocation *invocation, json_t *params);

/* All of those, and `execution_stream_flags`. Returns an exit status. */
int execution_prepare(const struct invocation *invocation, json_t *params);

/* Makes the `exec` call, and returns the status to exit with. */
int execution_run(struct invocation *invocation, const json_t *params);

/* Prints the result with --json, and otherwise says what was unusual about the command's end. */
void execution_show(const struct invocation *invocation, const json_t *params,
                    const json_t *result);

/* The status to exit with, for the result of a command that has ended. */
int execution_exit_code(const json_t *result);
