/* The settings that this back end cannot put into force. */
#pragma once

#include "daemon/config/settings.h"

/* `unsupported`, naming the first such setting; or NULL. */
struct error *unsupported_check(const struct settings *settings) MUST_USE;
