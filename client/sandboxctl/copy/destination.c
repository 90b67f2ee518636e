#include "client/sandboxctl/copy/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/sandboxctl/copy/copy.h"
#include "client/sandboxctl/copy/safe_path.h"
#include "client/sandboxctl/interrupt.h"
#include "client/sandboxctl/report.h"

struct destination {
    int fd;
    char *path;
    char *temporary; /* or NULL */
    mode_t mode;
};

/* `old` is the file that it will replace, or NULL. Sets errno when it fails, as do those below. */
static bool open_temporary(struct destination *destination, const struct stat *old)
{
    interrupt_catch();
    AUTO_FREE char *path = xstrdup(destination->path);
    AUTO_FREE char *temporary = copy_join(dirname(path), ".sandboxctl-XXXXXX");
    destination->fd = mkostemp(temporary, O_CLOEXEC);
    if (destination->fd < 0)
        return false;
    destination->temporary = TAKE(temporary);

    /* Only root can give a file away, and some file systems have no owners or modes. */
    if (old && fchown(destination->fd, old->st_uid, old->st_gid) < 0 && errno != EPERM &&
        errno != EINVAL)
        return false;
    return safe_path_set_mode(destination->fd, destination->mode);
}

static bool open_stream(struct destination *destination, int fd)
{
    destination->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return destination->fd >= 0;
}

static bool open_existing(struct destination *destination, const struct stat *old)
{
    if (!S_ISREG(old->st_mode)) {
        destination->fd = open(destination->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        return destination->fd >= 0;
    }
    char *resolved = realpath(destination->path, NULL);
    if (!resolved)
        return false;
    free(destination->path);
    destination->path = resolved;
    return access(resolved, W_OK) == 0 && open_temporary(destination, old);
}

/* A link by that name is replaced, not followed: it could lead out of the folder. */
static bool open_in_folder(struct destination *destination, const char *name)
{
    AUTO_FREE char *folder = TAKE(destination->path);
    destination->path = copy_join(folder, name);

    struct stat old;
    if (lstat(destination->path, &old) < 0)
        return errno == ENOENT && open_temporary(destination, NULL);
    return S_ISLNK(old.st_mode) ? open_temporary(destination, NULL)
                                : open_existing(destination, &old);
}

static bool is_open_as(int fd, const struct stat *file)
{
    struct stat stream;
    return fstat(fd, &stream) == 0 && stream.st_dev == file->st_dev &&
           stream.st_ino == file->st_ino;
}

static bool open_path(struct destination *destination, const char *name)
{
    struct stat old;
    if (stat(destination->path, &old) < 0)
        return errno == ENOENT && copy_base_name(destination->path) &&
               open_temporary(destination, NULL);
    if (S_ISDIR(old.st_mode))
        return open_in_folder(destination, name);

    /* /dev/stdout may lead to a log that the shell is adding to, which must not be replaced. */
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        if (!S_ISCHR(old.st_mode) && is_open_as(fd, &old))
            return open_stream(destination, fd);
    }
    return open_existing(destination, &old);
}

static int report_unwritable(const struct destination *destination)
{
    return report_failure("cannot write to %s: %s", destination->path, strerror(errno));
}

struct destination *destination_open(const char *local, const char *name, mode_t mode)
{
    bool is_stdout = strcmp(local, "-") == 0;
    AUTO_DESTINATION struct destination *destination = xmalloc(sizeof(*destination));
    *destination =
        (struct destination){-1, xstrdup(is_stdout ? ENDPOINT_STDOUT.name : local), .mode = mode};

    if (is_stdout ? open_stream(destination, STDOUT_FILENO) : open_path(destination, name))
        return TAKE(destination);
    report_unwritable(destination);
    return NULL;
}

struct endpoint destination_endpoint(const struct destination *destination)
{
    return (struct endpoint){destination->fd, destination->path};
}

int destination_commit(struct destination *destination)
{
    if (close(TAKE_FD(destination->fd)) < 0)
        return report_unwritable(destination);
    if (destination->temporary && rename(destination->temporary, destination->path) < 0)
        return report_unwritable(destination);
    free(TAKE(destination->temporary));
    return 0;
}

void destination_free_at(struct destination **variable)
{
    struct destination *destination = *variable;
    if (!destination)
        return;
    memory_close_at(&destination->fd);
    if (destination->temporary)
        unlink(destination->temporary);
    free(destination->temporary);
    free(destination->path);
    free(destination);
}
