/* The back end's `list_files`: what a purge would find, in volumes and under `persist_dir`. */
#pragma once

#include "daemon/backend/backend.h"

struct job *list_files_start(struct backend *backend, backend_list_fn *done, void *context);
