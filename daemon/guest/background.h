/*
 * Background processes. They belong to the guest: a stream only ever waits on one, and when that is
 * cancelled or cut off, the process goes on. One that has ended keeps its output and its result.
 */
#pragma once

#include "daemon/guest/operation.h"

/* OPERATION_SPAWN. It answers once the program is running, or with the reason why it is not. */
operation_fn background_spawn;

#define background_follow NULL
#define background_feed NULL
#define background_resize NULL
#define background_signal NULL
#define background_list NULL
#define background_vigil NULL
