/* The back end's `status`: pings the engine, unless it has just answered. */
#pragma once

#include "daemon/backend/backend.h"

struct job *status_ask(struct backend *backend, backend_status_fn *done, void *context);
