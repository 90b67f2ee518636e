/* What a sandbox runs on: `platform` and `gpus`. */
#pragma once

#include "daemon/settings/value.h"

#define HARDWARE_DEVICES "device="

extern const struct value_kind hardware_platform;

/* Its canonical form is null, digits, "all", or HARDWARE_DEVICES and ids between commas. */
extern const struct value_kind hardware_gpus;
