/* Watches of a folder that belong to the guest, and keep their changes until they are read. */
#pragma once

#include "daemon/guest/operation/operation.h"

operation_fn kept_watch_open;
operation_fn kept_watch_read;
operation_fn kept_watch_close;
