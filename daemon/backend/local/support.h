/* Which settings this back end can honour. */
#pragma once

#include "daemon/settings/settings.h"

/* Refuses the settings that would mislead if they were passed over. */
struct error *support_check(const struct settings *settings) MUST_USE;

/* Adds to two arrays the names of the settings that are passed over, and sentences about them. */
void support_describe(const struct settings *settings, json_t *unenforced, json_t *warnings);
