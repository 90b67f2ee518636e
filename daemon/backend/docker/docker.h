/*
 * The back end for Docker, and for engines that speak its API. Each operation is a `struct chain`
 * of calls to the engine. Of the folders here, api/ is the lowest, then spec/.
 */
#pragma once

#include "daemon/backend/backend.h"

extern const struct backend_type docker_backend;
