/*
 * A guest without capabilities is the sandbox's user, who may have shut itself out of its own
 * files. An owner can always let itself in for a moment.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#define AUTO_RELOCK __attribute__((cleanup(unlock_end)))

struct unlock {
    int fd; /* -1 unless there is a mode to put back */
    mode_t mode;
};

#define UNLOCK_NONE ((struct unlock){-1})

/* Whether the mode of `name` denies this process `rights`, such as S_IRUSR, and it is the owner. */
bool unlock_is_needed(int folder, const char *name, const struct stat *status, mode_t rights);

/* If it fails, so will whatever needed the rights. */
struct unlock unlock_begin(int folder, const char *name, const struct stat *status, mode_t rights);
void unlock_end(struct unlock *unlock); /* keeps errno */

/* Opens `path` with O_PATH, through no link, and through locked folders too. Fails with errno. */
int unlock_open_path(const char *path);
