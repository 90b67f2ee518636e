/* The settings that a fork's copies have where the call names no others. */
#pragma once

#include "daemon/sandbox/sandbox.h"

/*
 * New settings: the source's, or under another `profile`, that one's with the source's image,
 * `env` and labels. Copies that `start_afresh` share no writable mount with the source.
 */
struct error *fork_settings(const struct lease *source, const struct profile *profile,
                            bool start_afresh, const struct settings **result) MUST_USE;
