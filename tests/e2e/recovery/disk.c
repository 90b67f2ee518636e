/* Preloaded into a daemon, logs its syncs and renames, and stalls or fails its syncs. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static const char *setting(const char *name)
{
    const char *value = getenv(name);

    if (!value)
        abort();
    return value;
}

/* Adds a line to $DISK_LOG. */
static void note(const char *what, int fd, const char *name)
{
    char link[32], path[PATH_MAX] = {0};
    int log = open(setting("DISK_LOG"), O_WRONLY | O_APPEND | O_CLOEXEC);

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof(path) - 1) > 0)
        dprintf(log, "%s %s/%s\n", what, path, name);
    close(log);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
/* Waits while the file $DISK_STALL exists, and fails while $DISK_FAIL does. */
int fsync(int fd)
{
    note("syncing", fd, "");
    while (access(setting("DISK_STALL"), F_OK) == 0)
        usleep(2000);
    if (access(setting("DISK_FAIL"), F_OK) == 0) {
        errno = EIO;
        return -1;
    }
    note("synced", fd, "");
    return NEXT(fsync)(fd);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    note("named", to_folder, to);
    return NEXT(renameat)(from_folder, from, to_folder, to);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
