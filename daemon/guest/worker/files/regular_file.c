#include "daemon/guest/worker/files/regular_file.h"

#include <errno.h>
#include <fcntl.h>

#include "daemon/guest/base/descriptor.h"
#include "daemon/guest/base/failure.h"
#include "daemon/guest/worker/files/rights.h"

static bool is_regular(const struct stat *status)
{
    if (S_ISREG(status->st_mode))
        return true;
    errno = S_ISDIR(status->st_mode) ? EISDIR : EINVAL;
    return false;
}

bool regular_file_stat(const char *path, struct stat *status)
{
    *status = (struct stat){0};
    return stat(path, status) == 0 && is_regular(status);
}

int regular_file_open(const char *path, int flags, struct stat *status)
{
    AUTO_CLOSE int handle = rights_open(AT_FDCWD, path, O_PATH | O_CLOEXEC);

    *status = (struct stat){0};
    if (handle < 0 || fstat(handle, status) < 0 || !is_regular(status))
        return -1;

    /* The very file that was looked at, whatever has become of its path. */
    AUTO_FREE char *name = descriptor_path(handle);
    return open(name, flags | O_NONBLOCK | O_CLOEXEC);
}

void regular_file_set_failure(struct buffer *result, const char *verb, const char *path,
                              const struct stat *status)
{
    bool is_special = errno == EINVAL && status->st_mode && !S_ISREG(status->st_mode);

    failure_set_file(result, verb, path, errno,
                     is_special ? "it is not a regular file; use a command instead" : NULL);
}
