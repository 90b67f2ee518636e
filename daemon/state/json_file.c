#include "daemon/state/json_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FILE_SIZE ((off_t)16 << 20)

bool json_file_write(int folder, const char *name, const json_t *value, size_t size)
{
    AUTO_FREE char *json = xcheck(json_dumps(value, JSON_COMPACT));
    AUTO_FREE char *text = xasprintf("%-*s", (int)size, json);
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return false;
    size = strlen(text);
    errno = ENOSPC; /* what a short write means */
    if (write(fd, text, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0)
        return true;

    int cause = errno;
    unlinkat(folder, name, 0);
    errno = cause;
    return false;
}

struct error *json_file_read(int folder, const char *name, json_t **value)
{
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    json_error_t problem;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return error_new(ERROR_FILE_ERROR, "%s", strerror(errno));
    if (status.st_size > MAX_FILE_SIZE)
        return error_new(ERROR_INTERNAL, "it is too large");

    AUTO_FREE char *text = xmalloc((size_t)status.st_size);
    ssize_t size = read(fd, text, (size_t)status.st_size);
    if (size < 0)
        return error_new(ERROR_FILE_ERROR, "%s", strerror(errno));
    *value = json_loadb(text, (size_t)size, 0, &problem);
    return *value ? NULL : error_new(ERROR_INTERNAL, "%s", problem.text);
}

json_t *json_file_list(int folder)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const struct dirent *entry;

    if (fd < 0)
        return NULL;

    DIR *listing = xcheck(fdopendir(fd));
    json_auto_t *files = xcheck(json_array());
    while (errno = 0, (entry = readdir(listing)))
        json_array_append_new(files, json_string_nocheck(entry->d_name));

    int cause = errno;
    closedir(listing);
    errno = cause;
    return cause ? NULL : TAKE(files);
}

char *json_file_stem(const char *file, const char *suffix)
{
    const char *dot = strrchr(file, '.');

    return dot && strcmp(dot, suffix) == 0 ? xstrndup(file, (size_t)(dot - file)) : NULL;
}
