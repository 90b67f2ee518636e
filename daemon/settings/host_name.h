/* The names by which a sandbox knows itself and others: `hostname`, `aliases` and `extra_hosts`. */
#pragma once

#include "daemon/settings/value.h"

extern const struct value_kind host_name_kind;
extern const struct value_kind host_name_list;
extern const struct value_kind host_name_lines; /* each is NAME:ADDRESS */
