#include "daemon/rpc/socket_file.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_MODE 0660
#define FOLDER_MODE 0755
#define REMEDY "choose another path with --socket"

static struct error *failure(const char *action, const char *path)
{
    return error_new(ERROR_FILE_ERROR, "cannot %s %s (%s): " REMEDY, action, path, strerror(errno));
}

static struct error *make_folders(const char *path)
{
    AUTO_FREE char *folder = xstrdup(path);

    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, FOLDER_MODE) < 0 && errno != EEXIST)
            return failure("make the socket's folder", folder);
        *slash = '/';
    }
    return NULL;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static struct error *remove_stale(const struct sockaddr_un *address)
{
    const char *path = address->sun_path;
    struct stat status;

    if (lstat(path, &status) < 0)
        return errno == ENOENT ? NULL : failure("look at", path);
    if (!S_ISSOCK(status.st_mode))
        return error_new(ERROR_CONFLICT, "%s exists and is not a socket: remove it, or " REMEDY,
                         path);

    AUTO_CLOSE int probe = new_socket();

    if (probe < 0)
        return failure("make a socket for", path);
    /* EAGAIN is a live server whose backlog is full. */
    if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 || errno == EAGAIN)
        return error_new(ERROR_CONFLICT,
                         "the socket %s is in use: stop the daemon that serves it, or " REMEDY,
                         path);
    if (errno != ECONNREFUSED)
        return failure("tell whether a daemon serves", path);
    return unlink(path) < 0 && errno != ENOENT ? failure("remove the stale socket", path) : NULL;
}

/* Through the umask, so that the file never has a wider mode, and no link can divert a chmod. */
static bool bind_with_mode(int fd, const struct sockaddr_un *address)
{
    mode_t before = umask(0777 & ~SOCKET_MODE);
    int result = bind(fd, (const struct sockaddr *)address, sizeof(*address));

    umask(before);
    return result == 0;
}

struct error *socket_file_listen(const char *path, int *listener)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = strlen(path);

    if (size == 0 || size >= sizeof(address.sun_path))
        return error_new(ERROR_FILE_ERROR, "the socket's path `%s` must be 1 to %zu bytes: " REMEDY,
                         path, sizeof(address.sun_path) - 1);
    memcpy(address.sun_path, path, size);

    struct error *error = make_folders(path);

    if (!error)
        error = remove_stale(&address);
    if (error)
        return error;

    AUTO_CLOSE int fd = new_socket();

    if (fd < 0 || !bind_with_mode(fd, &address) || listen(fd, SOMAXCONN) < 0)
        return failure("listen at", path);
    *listener = TAKE_FD(fd);
    return NULL;
}
