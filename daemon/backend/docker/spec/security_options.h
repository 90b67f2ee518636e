/* Turns the `security_opt` setting into the engine's `SecurityOpt`. */
#pragma once

#include "daemon/settings/settings.h"

/*
 * A new list: the options, each `seccomp=FILE` with the file's content in its place, and
 * no-new-privileges unless one of them speaks of that.
 */
struct error *security_options_read(const struct settings *settings, json_t **options) MUST_USE;

/* Whether that reads a file, and so may block. */
bool security_options_name_file(const struct settings *settings);

/* Whether they hold `systempaths=unconfined`, which is not the engine's word and is left out. */
bool security_options_unmask(const struct settings *settings);
