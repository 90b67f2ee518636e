#include "daemon/events/audit_file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MODE 0600
/* For a pipe's reader. After that the loop decides whether to go on. */
#define PATIENCE_MILLISECONDS 500

int audit_file_open(const char *path)
{
    AUTO_CLOSE int fd =
        open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, MODE);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    /* A device or a pipe is not the daemon's to change. */
    if (S_ISREG(status.st_mode) && (status.st_mode & ALLPERMS) != MODE && fchmod(fd, MODE) < 0)
        return -1;
    return TAKE_FD(fd);
}

/* Returns 0 or an errno, and counts in `*written` either way. */
static int write_all(int fd, const char *text, size_t size, size_t *written)
{
    struct pollfd room = {.fd = fd, .events = POLLOUT};

    while (*written < size) {
        ssize_t count = write(fd, text + *written, size - *written);

        if (count > 0)
            *written += (size_t)count;
        else if (count == 0 || errno != EAGAIN)
            return count == 0 ? EIO : errno;
        else if (poll(&room, 1, PATIENCE_MILLISECONDS) <= 0)
            return EAGAIN;
    }
    return 0;
}

/* Or the next daemon's first line would be joined to it. Returns how much stays written. */
static size_t take_back_broken_line(int fd, const char *text, size_t written)
{
    const char *last = memrchr(text, '\n', written);
    size_t whole = last ? (size_t)(last + 1 - text) : 0;
    off_t end = whole < written ? lseek(fd, 0, SEEK_CUR) : -1;

    return end >= 0 && ftruncate(fd, end - (off_t)(written - whole)) == 0 ? whole : written;
}

struct error *audit_file_append(const void *argument, json_t **result)
{
    const char *path = json_string_value(json_object_get(argument, "path"));
    const char *text = json_string_value(json_object_get(argument, "text"));
    int fd = (int)json_integer_value(json_object_get(argument, "fd"));
    /* Only afterwards: a pipe's reader would leave if it had no writer for a moment. */
    AUTO_CLOSE int stale = (int)json_integer_value(json_object_get(argument, "stale"));
    size_t written = 0;
    int failure = 0;

    if (path && fd < 0 && (fd = audit_file_open(path)) < 0)
        failure = errno;
    else if (path && (failure = write_all(fd, text, strlen(text), &written)))
        written = take_back_broken_line(fd, text, written);
    *result = json_pack("{si sI si}", "fd", fd, "written", (json_int_t)written, "errno", failure);
    return NULL;
}
