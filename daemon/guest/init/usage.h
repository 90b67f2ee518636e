/* Reports what the whole sandbox uses. */
#pragma once

#include "daemon/guest/operation/operation.h"

operation_fn usage_start;
