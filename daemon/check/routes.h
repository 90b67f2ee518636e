/* Whether each route has its secrets, and keeps them. Nothing is sent anywhere. */
#pragma once

#include "daemon/check/report.h"

void check_routes(struct check_report *report, const struct config *config);
