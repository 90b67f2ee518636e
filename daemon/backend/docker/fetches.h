/* The pulls and builds in flight. */
#pragma once

#include "daemon/backend/docker/docker.h"

struct fetches *fetches_new(struct docker *docker);
void fetches_free(struct fetches *fetches);
