#include "daemon/guest/worker/archive/link_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/guest/worker/files/path.h"
#include "protocol/memory.h"

#define MAX_LINKS 40

/* A path as it is being followed. */
struct trail {
    char real[PATH_MAX]; /* how far it has come, in the form of the guard's root */
    char *names;
    char *rest; /* of `names` */
    unsigned links;
    bool has_made_link;
};

bool link_guard_note(struct link_guard *guard, int folder, const char *name)
{
    struct stat status;

    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (S_ISLNK(status.st_mode))
        buffer_append(&guard->made, &status.st_ino, sizeof(status.st_ino));
    return true;
}

static bool was_made(const struct link_guard *guard, ino_t inode)
{
    const ino_t *made = (const ino_t *)guard->made.data;

    for (size_t i = guard->made.size / sizeof(*made); i > 0; i--)
        if (made[i - 1] == inode)
            return true;
    return false;
}

static void go_up(struct trail *trail)
{
    char *slash = strrchr(trail->real, '/');

    if (slash)
        *slash = '\0';
}

static bool follow_link(struct trail *trail)
{
    char target[PATH_MAX] = "";

    errno = ELOOP;
    if (++trail->links > MAX_LINKS || readlink(trail->real, target, sizeof(target) - 1) < 0)
        return false;

    AUTO_FREE char *old = trail->names;
    trail->names = trail->rest = xasprintf("%s/%s", target, trail->rest ? trail->rest : "");
    go_up(trail);
    if (target[0] == '/')
        trail->real[0] = '\0';
    return true;
}

static bool go_down(const struct link_guard *guard, struct trail *trail, const char *name)
{
    size_t size = strlen(trail->real);
    struct stat status;

    errno = ENAMETOOLONG;
    if (size + 1 + strlen(name) >= sizeof(trail->real))
        return false;
    trail->real[size] = '/';
    memcpy(trail->real + size + 1, name, strlen(name) + 1);
    if (lstat(trail->real, &status) < 0)
        return errno == ENOENT;
    if (!S_ISLNK(status.st_mode))
        return true;
    trail->has_made_link |= was_made(guard, status.st_ino);
    return follow_link(trail);
}

static bool follow(const struct link_guard *guard, struct trail *trail)
{
    for (const char *name; (name = strsep(&trail->rest, "/"));) {
        if (strcmp(name, "..") == 0)
            go_up(trail);
        else if (*name && strcmp(name, ".") != 0 && !go_down(guard, trail, name))
            return false;
    }
    return true;
}

bool link_guard_admits(struct link_guard *guard, const char *path)
{
    if (guard->made.size == 0)
        return true;

    struct trail trail = {.names = xstrdup(path)};
    trail.rest = trail.names;

    bool followed = follow(guard, &trail);
    free(trail.names);
    guard->has_refused = trail.has_made_link && !path_is_inside(trail.real, guard->root);
    if (guard->has_refused)
        errno = EPERM;
    return followed && !guard->has_refused;
}
