/* The help, made from the commands' descriptors. */
#pragma once

#include "client/sandboxctl/command.h"

/* Prints a command's help, or for NULL the program's, to standard output. */
void help_print(const struct command *command);
