/* Which engine a daemon uses. It reads and writes files, and so is for start-up. */
#pragma once

#include "daemon/backend/docker/api/endpoint.h"
#include "daemon/config/config.h"

/*
 * The first of: docker_host or DOCKER_HOST, the engine that the state directory has records of,
 * the Docker context, and the usual sockets. The choice is noted in the state directory.
 */
struct error *engine_choice_make(const struct config *config, struct endpoint *endpoint) MUST_USE;
