/* OPERATION_SETUP. A cancel ends only the call: the work goes on, and the next call joins it. */
#pragma once

#include "daemon/guest/operation/operation.h"

operation_fn setup_start;
