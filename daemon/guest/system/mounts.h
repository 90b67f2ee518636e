/* The sandbox's mount table, and the kind of each mount. It never changes once it is read. */
#pragma once

#include "protocol/message.h"

#define AUTO_MOUNTS __attribute__((cleanup(mounts_free_at)))

enum mount_kind {
    MOUNT_CALLERS, /* the caller's own, or below one: never the guest's to change or to count */
    MOUNT_SYSTEM,  /* /proc, /sys and devices */
    MOUNT_MEMORY,
    MOUNT_DISK,
};

struct mount {
    int id;
    enum mount_kind kind;
    bool writable;
    bool is_gvisor_overlay; /* what is written goes to a store that ends with the container */
    char *path;             /* a command can move a mount later, by renaming a folder above it */
    char *system;           /* the file system's type, source and options, with spaces between */
};

/* The caller's mounts are those that `message` names, by PATH or as mounts_put_callers() does. */
struct mounts *mounts_read(struct bytes message);
void mounts_free_at(struct mounts **variable); /* accepts NULL */
void mounts_put_callers(const struct mounts *mounts, struct buffer *request);

/* These lend a mount, or return NULL: past the last one, or if it cannot be told. */
const struct mount *mounts_at(const struct mounts *mounts, size_t index);
const struct mount *mounts_holding(const struct mounts *mounts, int fd);
const struct mount *mounts_holding_path(const struct mounts *mounts, const char *real_path);
const struct mount *mounts_holding_for(const struct mounts *mounts, int process_folder,
                                       const char *fd_name);

/* The same with no table at hand, or -1. */
int mounts_id_holding(int fd);

/* Whether `fd` is the top of a volume or tmpfs of the sandbox's own. */
bool mounts_is_own_top(const struct mounts *mounts, int fd);
