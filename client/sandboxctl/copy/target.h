/* The local folder that `get` fills, and the folders in it, which get their modes last. */
#pragma once

#include <sys/types.h>

#include "client/sandboxctl/copy/transfer.h"

struct target_folder {
    char *path; /* below the target; empty for the target itself */
    mode_t mode;
};

/* Its owner fills in the first five fields, and zeroes the rest. */
struct target {
    struct transfer *transfer;
    const char *local;
    int root;
    mode_t mode;
    bool existed; /* and so keeps its own mode */

    struct target_folder *folders; /* all that were found, each after its parent */
    size_t folder_count;
    size_t folder_capacity;
    size_t kept_bytes; /* of the paths that are remembered */
    size_t entry_count;
};

/* These begin and end one pass over the sandbox's tree. */
void target_begin(struct target *target);
void target_finish(struct target *target, bool sets_modes);

/* False once the tree is too large for one `get`. */
bool target_count_entry(struct target *target);

void target_add_folder(struct target *target, const char *path, mode_t mode);

/* Opens a folder to write in, through no link. The caller closes it. Fails with errno. */
int target_open_folder(const struct target *target, const char *path);

/* Reports errno for `path`. A full disk stops the transfer. */
void target_fail(struct target *target, const char *path);
