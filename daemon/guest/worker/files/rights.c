#include "daemon/guest/worker/files/rights.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/system/identity.h"
#include "protocol/memory.h"

#define MAX_LINKS 40
#define STEP_FLAGS (O_PATH | O_NOFOLLOW | O_CLOEXEC)

/* Whoever can write in the folder could have moved one of root's links there. */
static bool is_roots_link(int folder, const char *name)
{
    struct stat above, link;

    return fstat(folder, &above) == 0 && above.st_uid == 0 &&
           !(above.st_mode & (S_IWGRP | S_IWOTH)) &&
           fstatat(folder, name, &link, AT_SYMLINK_NOFOLLOW) == 0 && link.st_uid == 0;
}

void rights_pass_link(int folder, const char *name)
{
    if (identity_is_elevated() && !is_roots_link(folder, name))
        identity_set_elevated(false);
}

static char *read_link(int folder, const char *name)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(folder, name, target, sizeof(target));

    return size < 0 ? NULL : xstrndup(target, (size_t)size);
}

/* An O_PATH descriptor. It also gives up once the worker has been lowered. */
static int walk(int start, const char *path)
{
    AUTO_FREE char *names = xstrdup(path);
    AUTO_CLOSE int at = openat(start, path[0] == '/' ? "/" : ".", STEP_FLAGS);
    char *rest = names;
    int links = 0;

    for (const char *name; at >= 0 && (name = strsep(&rest, "/"));) {
        AUTO_CLOSE int folder = at;
        struct stat status;

        at = openat(folder, *name ? name : ".", STEP_FLAGS);
        if (at < 0 || fstat(at, &status) < 0)
            return -1;
        if (!S_ISLNK(status.st_mode))
            continue;
        rights_pass_link(folder, name);
        errno = ELOOP;

        AUTO_FREE char *target =
            identity_is_elevated() && ++links <= MAX_LINKS ? read_link(folder, name) : NULL;
        if (!target)
            return -1;
        rest = xasprintf("%s%s%s", target, rest ? "/" : "", rest ? rest : "");
        free(names);
        names = rest;
        close(at);
        at = openat(folder, target[0] == '/' ? "/" : ".", STEP_FLAGS);
    }
    return TAKE_FD(at);
}

int rights_open(int start, const char *path, int flags)
{
    AUTO_CLOSE int found = identity_is_elevated() ? walk(start, path) : -1;

    if (!identity_is_elevated())
        return openat(start, path, flags);
    return found >= 0 && (flags & O_DIRECTORY) ? openat(found, ".", flags) : TAKE_FD(found);
}

int rights_open_parent(const char *path, const char **name)
{
    size_t size = strlen(path);

    *name = path;
    if (!identity_is_elevated())
        return AT_FDCWD;
    while (size > 1 && path[size - 1] == '/')
        size--;
    while (size > 1 && path[size - 1] != '/')
        size--;
    if (path[size])
        *name = path + size;

    AUTO_FREE char *parent = xstrndup(path, size);
    return rights_open(AT_FDCWD, parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

char *rights_real_path(const char *path)
{
    if (!identity_is_elevated())
        return realpath(path, NULL);

    AUTO_CLOSE int found = rights_open(AT_FDCWD, path, O_PATH | O_CLOEXEC);
    AUTO_FREE char *self = found < 0 ? NULL : descriptor_path(found);
    return self ? read_link(AT_FDCWD, self) : NULL;
}
