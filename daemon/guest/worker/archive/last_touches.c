#include "daemon/guest/worker/archive/last_touches.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* In the list, each comes after its path, so that the list can be read backwards. */
struct touch {
    struct timespec modified;
    uint16_t path_size;
    uint16_t mode;
    bool has_time;
};

static bool shuts_owner_out(mode_t mode)
{
    return (mode & S_IRWXU) != S_IRWXU;
}

bool last_touches_add(struct buffer *touches, const char *path, const struct tar_entry *entry)
{
    struct touch touch = {entry->modified, (uint16_t)(strlen(path) + 1), (uint16_t)entry->mode,
                          entry->has_time};

    if (!entry->has_time && !shuts_owner_out(entry->mode))
        return true;
    if (touches->size + touch.path_size + sizeof(touch) > LAST_TOUCHES_MAX_SIZE)
        return false;
    buffer_append(touches, path, touch.path_size);
    buffer_append(touches, &touch, sizeof(touch));
    return true;
}

bool last_touches_set_time(int folder, const char *name, int flags, const struct tar_entry *entry)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry->modified};

    return !entry->has_time || utimensat(folder, name, times, flags) == 0 || errno == EPERM;
}

static bool apply(const char *path, const struct touch *touch, struct link_guard *guard)
{
    const struct tar_entry entry = {.has_time = touch->has_time, .modified = touch->modified};

    /* A later entry may have put a link in its place. */
    return link_guard_admits(guard, path) && last_touches_set_time(AT_FDCWD, path, 0, &entry) &&
           (!shuts_owner_out(touch->mode) || chmod(path, touch->mode) == 0);
}

/* Children first, since a mode may shut its owner out. */
const char *last_touches_apply(const struct buffer *touches, struct link_guard *guard)
{
    for (size_t end = touches->size; end > 0;) {
        struct touch touch;

        memcpy(&touch, touches->data + end - sizeof(touch), sizeof(touch));
        end -= sizeof(touch) + touch.path_size;

        const char *path = (const char *)touches->data + end;
        if (!apply(path, &touch, guard) && errno != ENOENT)
            return path;
    }
    return NULL;
}
