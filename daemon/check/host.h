/* What `sandboxd --check` can tell from the configuration and the host's files. */
#pragma once

#include "daemon/check/report.h"

/* Makes, changes and locks nothing. */
void check_host(struct check_report *report, const struct config *config);
