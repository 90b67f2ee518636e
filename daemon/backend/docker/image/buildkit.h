/* Builds with BuildKit, whose protocol only Docker's own programs speak, by running one of them. */
#pragma once

#include "daemon/backend/docker/image/fetch.h"

/*
 * Without an error, `result` has `failure`, the builder's words, if it could not build. It has
 * `classic` if nothing was tried, since the classic builder must and can do it: that is the
 * `dockerfile` to name to it, and perhaps the `text` for the build context.
 */
struct job *buildkit_start(struct docker *docker, struct blocking_pool *blocking,
                           const struct fetch_spec *spec, const char *workspace,
                           blocking_job_done_fn *done, void *context);
