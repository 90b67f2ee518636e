/* The flags that say what kind of sandbox to make: every setting, its profile and its snapshot. */
#pragma once

#include "client/sandboxctl/flag.h"

extern const struct flag settings_flags[];
