#include "daemon/guest/worker/changes/prune.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/guest/worker/changes/unlock.h"
#include "daemon/guest/worker/files/dir_walk.h"
#include "daemon/guest/worker/files/path.h"
#include "protocol/memory.h"

static bool is_kept(const struct applying *applying, bool is_folder)
{
    const struct scope *scope = &applying->scope;
    const char *path = applying_path(applying);

    return scope_is_foreign(scope, path) || scope_mount_at(scope, path) ||
           scope_excludes(scope, applying->top, path, is_folder) ||
           (applying->keeps_workdir && strcmp(path, scope->workdir) == 0) ||
           (applying->keeps_home && strcmp(path, scope->home) == 0);
}

/* A read-only file system would not tell that such a folder is not empty. */
static bool leads_to_kept(const struct applying *applying)
{
    return scope_has_mount_within(&applying->scope, applying_path(applying));
}

static void go_up(struct applying *applying)
{
    const char *path = applying_path(applying);

    scope_set_path(&applying->path, (size_t)(strrchr(path, '/') - path), NULL);
}

/* `unlocks` has an item for each folder that the walk is in. */
static bool remove_or_enter(struct applying *applying, struct dir_walk *walk,
                            struct buffer *unlocks)
{
    int folder = dir_walk_folder(walk);
    const char *name = dir_walk_name(walk);
    struct stat status;

    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    if (is_kept(applying, S_ISDIR(status.st_mode)))
        return true;
    if (!S_ISDIR(status.st_mode))
        return unlinkat(folder, name, 0) == 0;

    struct unlock unlock = unlock_is_needed(folder, name, &status, S_IRWXU)
                               ? unlock_begin(folder, name, &status, S_IRWXU)
                               : UNLOCK_NONE;
    buffer_append(unlocks, &unlock, sizeof(unlock));
    return dir_walk_enter(walk);
}

static void relock_last(struct buffer *unlocks)
{
    unlocks->size -= sizeof(struct unlock);
    unlock_end((struct unlock *)(unlocks->data + unlocks->size));
}

static bool step(struct applying *applying, struct dir_walk *walk, struct buffer *unlocks)
{
    enum dir_step step = dir_walk_step(walk);
    size_t size_before = unlocks->size;

    if (step == DIR_NAME) {
        scope_set_path(&applying->path, applying->path.size, dir_walk_name(walk));
        if (!remove_or_enter(applying, walk, unlocks))
            return false;
    } else if (step == DIR_LEFT) {
        relock_last(unlocks);
        if (!leads_to_kept(applying) &&
            unlinkat(dir_walk_folder(walk), dir_walk_name(walk), AT_REMOVEDIR) < 0 &&
            errno != ENOTEMPTY && errno != EEXIST)
            return false;
    } else {
        return false;
    }
    if (unlocks->size > 0 && unlocks->size <= size_before)
        go_up(applying);
    return true;
}

bool prune_name(struct applying *applying, int folder, const char *name)
{
    int own = fcntl(folder, F_DUPFD_CLOEXEC, 0);
    AUTO_BUFFER struct buffer unlocks = {0};

    if (own < 0)
        return false;

    struct dir_walk *walk = dir_walk_new(own, SIZE_MAX);
    dir_walk_seek(walk, name);

    bool is_well = remove_or_enter(applying, walk, &unlocks);
    while (is_well && unlocks.size > 0)
        is_well = step(applying, walk, &unlocks);

    int error = errno;
    while (unlocks.size > 0)
        relock_last(&unlocks);
    dir_walk_free_at(&walk);
    errno = error;
    return is_well;
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

bool prune_folder(struct applying *applying, int folder, struct bytes names)
{
    AUTO_BUFFER struct buffer list = {0};
    size_t path_size = applying->path.size;
    int readable = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (readable < 0)
        return false;
    for (const char *name; (name = bytes_take_string(&names)) && *name;)
        buffer_append(&list, (const void *)&name, sizeof(name));

    size_t count = list.size / sizeof(char *);
    if (count > 1)
        qsort(list.data, count, sizeof(char *), compare_names);

    AUTO_DIR_WALK struct dir_walk *walk = dir_walk_new(readable, SIZE_MAX);
    for (enum dir_step step; (step = dir_walk_step(walk)) != DIR_END;) {
        const char *name = dir_walk_name(walk);

        if (step == DIR_FAILED)
            return false;
        if (count > 0 &&
            bsearch((const void *)&name, list.data, count, sizeof(char *), compare_names))
            continue;
        scope_set_path(&applying->path, path_size, name);
        if (!prune_name(applying, folder, name))
            return false;
    }
    scope_set_path(&applying->path, path_size, NULL);
    return true;
}
