/* The items of `tmpfs`. The canonical form is `TARGET[:size=BYTES][,noexec]`. */
#pragma once

#include "daemon/settings/settings.h"
#include "daemon/settings/value.h"

extern const struct value_kind tmpfs_list;

/* Takes a canonical item apart, in place: the result points into `text`. */
struct tmpfs tmpfs_split(char *text);
