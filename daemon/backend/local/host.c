#include "daemon/backend/local/host.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct host_ids host_sandbox_ids(void)
{
    if (geteuid() == 0)
        return (struct host_ids){HOST_SANDBOX_ID, HOST_SANDBOX_ID};
    return (struct host_ids){geteuid(), getegid()};
}

bool host_make_folder(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);

    for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(copy, 0700);
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

struct error *host_error(const char *action, const char *path)
{
    return error_new(ERROR_ENGINE_ERROR, "cannot %s %s: %s", action, path, strerror(errno));
}
