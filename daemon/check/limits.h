/* Reports the limits that a trial sandbox says are not enforced, each with its remedy. */
#pragma once

#include "daemon/check/report.h"

/* `sandbox` is as description_of() gives it. */
void check_limits(struct check_report *report, const struct config *config, const json_t *sandbox);
