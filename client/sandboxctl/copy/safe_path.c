#include "client/sandboxctl/copy/safe_path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/buffer.h"
#include "protocol/memory.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct safe_path_file {
    int folder;
    int fd;
    char *name;
    char *temporary; /* NULL once committed */
};

bool safe_path_is_name(const char *name, size_t size)
{
    return size > 0 && strcspn(name, "/") == size && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0;
}

int safe_path_open_folder(int root, const char *path)
{
    AUTO_FREE char *names = xstrdup(path);
    char *rest = *names ? names : NULL;
    int folder = fcntl(root, F_DUPFD_CLOEXEC, 0);
    while (folder >= 0 && rest) {
        int parent = folder;
        folder = openat(parent, strsep(&rest, "/"), FOLDER_FLAGS);
        memory_close_at(&parent);
    }
    return folder;
}

bool safe_path_make_folder(int folder, const char *name)
{
    struct stat old;
    if (mkdirat(folder, name, S_IRWXU) == 0)
        return true;
    if (errno != EEXIST || fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (S_ISLNK(old.st_mode))
        return unlinkat(folder, name, 0) == 0 && mkdirat(folder, name, S_IRWXU) == 0;
    errno = ENOTDIR;
    return S_ISDIR(old.st_mode);
}

/* Random, so that the sandbox cannot send something by the same name. */
static char *temporary_name(void)
{
    uint64_t number;
    if (getrandom(&number, sizeof(number), 0) != sizeof(number))
        return NULL;
    return xasprintf(".sandboxctl-%016" PRIx64, number);
}

static void discard(int folder, const char *temporary)
{
    int error = errno;
    unlinkat(folder, temporary, 0);
    errno = error;
}

bool safe_path_make_link(int folder, const char *name, const char *target)
{
    AUTO_FREE char *temporary = temporary_name();
    if (!temporary || symlinkat(target, folder, temporary) < 0)
        return false;
    if (renameat(folder, temporary, folder, name) == 0)
        return true;
    discard(folder, temporary);
    return false;
}

bool safe_path_set_mode(int fd, mode_t mode)
{
    return fchmod(fd, mode & ACCESSPERMS) == 0 || errno == EPERM;
}

struct safe_path_file *safe_path_file_new(int folder, const char *name)
{
    AUTO_FREE char *temporary = temporary_name();
    AUTO_CLOSE int kept = temporary ? fcntl(folder, F_DUPFD_CLOEXEC, 0) : -1;
    if (kept < 0)
        return NULL;
    int fd = openat(kept, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return NULL;

    struct safe_path_file *file = xmalloc(sizeof(*file));
    *file = (struct safe_path_file){TAKE_FD(kept), fd, xstrdup(name), TAKE(temporary)};
    return file;
}

bool safe_path_file_write(struct safe_path_file *file, const void *data, size_t size)
{
    struct bytes rest = {data, size};
    while (rest.size > 0) {
        ssize_t written = write(file->fd, rest.data, rest.size);
        if (written < 0)
            return false;
        bytes_take(&rest, (size_t)written);
    }
    return true;
}

bool safe_path_file_commit(struct safe_path_file *file, mode_t mode)
{
    if (!safe_path_set_mode(file->fd, mode) || close(TAKE_FD(file->fd)) < 0 ||
        renameat(file->folder, file->temporary, file->folder, file->name) < 0)
        return false;
    free(TAKE(file->temporary));
    return true;
}

void safe_path_file_free(struct safe_path_file *file)
{
    if (!file)
        return;
    if (file->temporary)
        discard(file->folder, file->temporary);
    memory_close_at(&file->fd);
    memory_close_at(&file->folder);
    free(file->temporary);
    free(file->name);
    free(file);
}
