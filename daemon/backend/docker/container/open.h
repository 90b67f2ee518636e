/*
 * The back end's `open`. Its steps, for each way to open:
 *
 *                on a direct channel                           on attach
 *     start      fill the volume, listen, start, await guest   fill the volume, attach, start
 *     restart    inspect, stop, and then as above              the same
 *     attach     inspect, listen, await guest                  inspect, attach, inspect
 *
 * A start that fails is tried again, with the network rejoined or the guest's volume filled anew.
 */
#pragma once

#include "daemon/backend/backend.h"

struct job *open_sandbox(struct backend *backend, const char *name, enum backend_open how,
                         backend_open_fn *done, void *context);
