/* Folders are moved to the top instead of entered, so depth costs neither stack nor descriptors. */
#include "daemon/backend/local/remove_tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/backend/local/host.h"

/* The functions below return false with errno set. */
typedef bool folder_fn(int top, int parent, const struct dirent *entry);

static void close_listing(DIR **listing)
{
    int number = errno;

    if (*listing)
        closedir(*listing);
    errno = number;
}

/* Unlinks what it can in a folder, and gives each folder in it to `handle`. */
static bool empty(int top, int parent, const char *name, folder_fn *handle)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    __attribute__((cleanup(close_listing))) DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (!listing)
        return false;
    for (struct dirent *entry; errno = 0, (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
            unlinkat(fd, entry->d_name, 0) == 0 || errno == ENOENT)
            continue;
        if (errno != EISDIR || fchmodat(fd, entry->d_name, 0700, 0) < 0 || !handle(top, fd, entry))
            return false;
    }
    return errno == 0;
}

static bool hoist(int top, int parent, const struct dirent *entry)
{
    AUTO_FREE char *name = xasprintf("%ju", (uintmax_t)entry->d_ino);

    return unlinkat(parent, entry->d_name, AT_REMOVEDIR) == 0 ||
           renameat(parent, entry->d_name, top, name) == 0;
}

static bool dissolve(int top, int parent, const struct dirent *entry)
{
    return empty(top, parent, entry->d_name, hoist) &&
           (unlinkat(parent, entry->d_name, AT_REMOVEDIR) == 0 || errno == ENOTEMPTY);
}

struct error *remove_tree(const char *path)
{
    AUTO_CLOSE int top = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (top < 0)
        return errno == ENOENT ? NULL : host_error("remove", path);
    while (rmdir(path) < 0 && errno != ENOENT)
        if (errno != ENOTEMPTY || !empty(top, top, ".", dissolve))
            return host_error("remove", path);
    return NULL;
}
