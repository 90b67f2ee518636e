/* What a sandbox says that this host does not enforce, as findings with their remedies. */
#pragma once

#include "daemon/check/report.h"

/* `sandbox` is as description_of() gives it. */
void check_limits(struct check_report *report, const struct config *config, const json_t *sandbox);
