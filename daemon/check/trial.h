/*
 * The part of `sandboxd --check` that starts a sandbox of each profile. Its pool has a temporary
 * state directory, and so owns nothing of a running daemon's.
 */
#pragma once

#include "daemon/check/report.h"

/* Returns when all that it made is gone, after SIGINT or SIGTERM too. Images that it got stay. */
void check_trial(struct check_report *report, const struct config *config);
