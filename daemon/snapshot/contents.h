/*
 * Where a snapshot keeps what. The engine's commit has the root if it can, since its layer is
 * shared by all that start from it. An archive from the guest has whatever that would miss.
 */
#pragma once

#include "daemon/sandbox/sandbox.h"

struct contents {
    bool has_archive;     /* of the workdir, the home and /tmp */
    bool root_in_archive; /* which has the rest of the changes too */
    bool root_in_commit;
};

/* For a sandbox that is ready. */
struct contents contents_of(const struct backend *backend, const struct sandbox *sandbox);

/* `unsupported` if the workdir would be left out. `excluded` is what a commit left out, or NULL. */
struct error *contents_check_workdir(const struct sandbox *sandbox, const json_t *excluded)
    MUST_USE;

/* A new, sorted array of what is left out where there is an archive. `result` is the guest's. */
json_t *contents_excluded(const struct sandbox *sandbox, struct bytes result);
