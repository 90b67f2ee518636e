#include "client/sandboxctl/copy/target.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/sandboxctl/copy/copy.h"
#include "client/sandboxctl/copy/safe_path.h"

/* These end a tree that would not end by itself. */
#define MAX_ENTRIES 10000000
#define MAX_KEPT_BYTES ((size_t)256 << 20)

void target_fail(struct target *target, const char *path)
{
    int error = errno;
    AUTO_FREE char *local = copy_join(target->local, path);
    transfer_fail(target->transfer, "cannot write to %s: %s", local, strerror(error));
    if (error == ENOSPC || error == EDQUOT)
        transfer_stop(target->transfer);
}

bool target_count_entry(struct target *target)
{
    return ++target->entry_count <= MAX_ENTRIES && target->kept_bytes <= MAX_KEPT_BYTES;
}

void target_add_folder(struct target *target, const char *path, mode_t mode)
{
    if (target->folder_count == target->folder_capacity) {
        target->folder_capacity = 2 * target->folder_capacity + 1;
        target->folders =
            xreallocarray(target->folders, target->folder_capacity, sizeof(*target->folders));
    }
    target->folders[target->folder_count++] = (struct target_folder){xstrdup(path), mode};
    target->kept_bytes += sizeof(*target->folders) + strlen(path);
    transfer_progress(target->transfer)->folders++;
}

void target_begin(struct target *target)
{
    target->entry_count = target->kept_bytes = 0;
    transfer_progress(target->transfer)->folders = 0;
    target_add_folder(target, "", target->mode);
}

static bool keeps_mode(const struct target *target, const char *path)
{
    return target->existed && !*path;
}

/* A folder that an earlier copy left read-only. */
static bool make_writable(int fd)
{
    struct stat about;
    return fstat(fd, &about) == 0 && ((about.st_mode & S_IRWXU) == S_IRWXU ||
                                      safe_path_set_mode(fd, about.st_mode | S_IRWXU));
}

int target_open_folder(const struct target *target, const char *path)
{
    AUTO_CLOSE int fd = safe_path_open_folder(target->root, path);
    return fd >= 0 && (keeps_mode(target, path) || make_writable(fd)) ? TAKE_FD(fd) : -1;
}

static void set_mode(struct target *target, const struct target_folder *folder)
{
    AUTO_CLOSE int fd = safe_path_open_folder(target->root, folder->path);
    if (fd < 0 || !safe_path_set_mode(fd, folder->mode))
        target_fail(target, folder->path);
}

/* Children first, since a mode may shut its owner out. */
void target_finish(struct target *target, bool sets_modes)
{
    while (target->folder_count > 0) {
        struct target_folder *folder = &target->folders[--target->folder_count];
        if (sets_modes && !keeps_mode(target, folder->path))
            set_mode(target, folder);
        free(folder->path);
    }
    free(TAKE(target->folders));
    target->folder_capacity = 0;
}
