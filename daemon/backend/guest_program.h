/* The guest's static executable, which is built into the daemon. */
#pragma once

#include "protocol/buffer.h"

struct bytes guest_program(void);
