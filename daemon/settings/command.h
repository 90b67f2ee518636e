/* Commands that are settings: `entrypoint` and `ready_command`. */
#pragma once

#include "daemon/settings/settings.h"
#include "daemon/settings/value.h"

extern const struct value_kind command_words;
extern const struct value_kind command_line; /* a string for the shell, or else a list of words */

/* Holds both to `allow_commands`, which they would otherwise be a way around. */
struct error *command_check_settings(const struct settings *settings) MUST_USE;
