/* The rules for a sandbox's writable folders that are the same in every back end. */
#pragma once

#include "daemon/settings/settings.h"

/* A folder for temporary files. With `scratch = memory`, each is a tmpfs. */
struct scratch_folder {
    const char *target;
    bool shared; /* every user may write in it */
    bool noexec; /* as a tmpfs */
    bool always; /* it is a mount with `scratch = disk` too */
};

#define SCRATCH_FOLDER_COUNT 3
extern const struct scratch_folder scratch_folders[SCRATCH_FOLDER_COUNT];

bool scratch_in_memory(const struct settings *settings);

/*
 * What all of a sandbox's tmpfs mounts may hold together; 0 is no limit. They count as memory, and
 * if they could fill it, no process could start to empty them.
 */
uint64_t scratch_memory_budget(const struct settings *settings);

/* `workdir` with `home` in place of a leading `~`. The caller frees it. */
char *scratch_expand_workdir(const char *workdir, const char *home);
