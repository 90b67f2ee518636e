#include "daemon/guest/system/hosts_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "protocol/memory.h"

#define PATH "/etc/hosts"

/* As Docker writes it. */
#define USUAL_LINES                               \
    "127.0.0.1\tlocalhost\n"                      \
    "::1\tlocalhost ip6-localhost ip6-loopback\n" \
    "fe00::0\tip6-localnet\n"                     \
    "ff00::0\tip6-mcastprefix\n"                  \
    "ff02::1\tip6-allnodes\n"                     \
    "ff02::2\tip6-allrouters\n"

static bool was_left_empty(const struct mounts *mounts)
{
    AUTO_CLOSE int fd = open(PATH, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > 0)
        return false;

    const struct mount *mount = mounts_holding(mounts, fd);
    return mount && strcmp(mount->path, "/") == 0;
}

bool hosts_file_fill(const struct mounts *mounts)
{
    if (!was_left_empty(mounts))
        return true;

    AUTO_CLOSE int fd = open(PATH, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    struct utsname system;

    return fd >= 0 && uname(&system) == 0 && fchmod(fd, 0644) == 0 &&
           dprintf(fd, USUAL_LINES "127.0.1.1\t%s\n", system.nodename) > 0;
}
