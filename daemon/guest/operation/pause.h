/* Pauses the sandbox from inside, for a back end that has no freezer of its own. */
#pragma once

#include "daemon/guest/operation/operation.h"

operation_fn pause_start;
operation_fn pause_end;
