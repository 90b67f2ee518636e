/* The images of snapshots, named `sandboxd-snapshot/OWNER:KEY`. */
#pragma once

#include "daemon/backend/backend.h"

/* The image gets the configuration of the one that the container was made from. */
struct job *commit_sandbox(struct backend *backend, const struct commit_spec *spec,
                           backend_commit_fn *done, void *context);

/* It is `not_found` if there is no such image, and fails while a container or image rests on it. */
struct job *commit_remove(struct backend *backend, const char *key, backend_done_fn *done,
                          void *context);
