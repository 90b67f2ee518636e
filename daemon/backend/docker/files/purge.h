/* The back end's `purge`: deletes a task's two volumes, and its folder under `persist_dir`. */
#pragma once

#include "daemon/backend/backend.h"

struct job *purge_files(struct backend *backend, const char *files, backend_done_fn *done,
                        void *context);
