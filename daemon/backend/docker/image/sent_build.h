/* The back end's `build`: it unpacks what the client sends, examines it, and builds it. */
#pragma once

#include "daemon/backend/backend.h"

struct job *sent_build_start(struct backend *backend, const struct build_spec *spec,
                             backend_progress_fn *progress, backend_build_fn *done, void *context);
