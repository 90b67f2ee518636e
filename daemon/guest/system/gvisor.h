/* gVisor, whose kernel stands in for Linux under the runtime runsc, whatever that is called. */
#pragma once

#include <stdbool.h>

bool gvisor_is_kernel(void);
