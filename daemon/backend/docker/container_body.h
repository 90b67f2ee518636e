/* What the engine is asked to make. Each function returns a new object. */
#pragma once

#include "daemon/backend/docker/enforcement.h"
#include "daemon/backend/docker/ownership.h"

/* `volume` is the guest's. Neither `env` nor `labels` of `settings` is in the result. */
json_t *container_body_for_sandbox(const struct ownership *ownership, const char *image,
                                   const char *volume, const struct settings *settings,
                                   const struct enforcement *enforcement);

/* A container that can write to the guest's volume. */
json_t *container_body_for_upload(const struct ownership *ownership, const char *image,
                                  const char *volume);
