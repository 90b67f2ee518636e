/*
 * The command line. Flags may stand anywhere before `--` or a program's name. Unlike getopt_long(),
 * this takes no abbreviations, which each new flag would break.
 */
#pragma once

#include "client/sandboxctl/command.h"

/*
 * Fills in the command, if one is named, the values and the operands. `words` ends with NULL, and
 * `invocation` has room for them all as operands. Returns an exit status.
 */
int arguments_parse(char **words, struct invocation *invocation);

/* Checks that there is a command, and that it has as many operands as it takes. */
int arguments_check(const struct invocation *invocation);
