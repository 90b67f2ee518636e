/*
 * Deletes a task's folder under `persist_dir`. The files belong to other users and are hostile, so
 * the engine deletes them: uploading an empty file over a folder removes the whole folder. This
 * happens in a container that is never started, so no symbolic link can lead to the host.
 */
#pragma once

#include "daemon/backend/docker/api/context.h"

#define PURGE_SECONDS 600

struct job *purge_folder_start(struct docker *docker, const char *files, backend_done_fn *done,
                               void *context);
