/*
 * Deletes a task's folder under `persist_dir`. Its files are other users', may be many, and are
 * hostile, so the engine does it: an upload replaces a folder, with all that is in it, by a file of
 * the same name. That happens in a container that is never started, which no link can lead out of.
 */
#pragma once

#include "daemon/backend/docker/api/context.h"

#define PURGE_SECONDS 600

struct job *purge_folder_start(struct docker *docker, const char *files, backend_done_fn *done,
                               void *context);
