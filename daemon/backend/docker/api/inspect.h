/* Asks the engine for a container's state, and checks that this daemon owns it. */
#pragma once

#include "daemon/backend/docker/api/context.h"

enum inspect_state {
    INSPECT_ABSENT, /* or not this daemon's */
    INSPECT_REMOVING,
    INSPECT_STOPPED,
    INSPECT_PAUSED,
    INSPECT_RUNNING,
};

/* `state` means nothing with an error. */
typedef void inspect_fn(void *context, const struct error *error, enum inspect_state state);

struct job *inspect_container(struct docker *docker, enum owned_kind kind, const char *name,
                              inspect_fn *done, void *context);

/* The same, with the names of the temporary volumes that the container mounts. */
typedef void inspect_volumes_fn(void *context, const struct error *error, enum inspect_state state,
                                const json_t *volumes);

struct job *inspect_volumes(struct docker *docker, enum owned_kind kind, const char *name,
                            inspect_volumes_fn *done, void *context);

/* The back end's `examine`. */
struct job *inspect_sandbox(struct backend *backend, const char *name, backend_examine_fn *done,
                            void *context);
