#include "client/lib/dial.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/lib/error.h"
#include "client/lib/url.h"

#define SEND_BUFFER_SIZE (1 << 20)
#define SYSTEM_SOCKET "/run/sandboxd/sandboxd.sock"
#define USER_SOCKET_NAME "sandboxd.sock"
#define BACKLOG_WAIT_SECONDS 30
#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define HOW_TO_START "start one with `sandboxd`, or name its socket in SANDBOXD_SOCKET"

static int connect_within_bound(int fd, const struct sockaddr_un *address)
{
    /* A Unix socket's connect waits for room in the backlog for as long as a send may wait. */
    struct timeval bound = {.tv_sec = BACKLOG_WAIT_SECONDS};
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &bound, sizeof(bound)) < 0)
        return errno;
    while (connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0) {
        if (errno != EINTR)
            return errno == EAGAIN ? ETIMEDOUT : errno;
    }
    return 0;
}

/* Returns 0, or an errno. */
static int connect_to(const char *path, int *connected)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length == 0)
        return ENOENT;
    if (length >= sizeof(address.sun_path))
        return ENAMETOOLONG;
    memcpy(address.sun_path, path, length);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    /* The default holds less than a call's unconfirmed input, and the rest would be copied. */
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_SIZE}, sizeof(int));
    int cause = connect_within_bound(fd, &address);
    if (cause)
        close(fd);
    else
        *connected = fd;
    return cause;
}

static bool is_absent(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == ECONNREFUSED;
}

static struct sandboxd_error *explain(const char *path, int cause)
{
    if (cause == EACCES || cause == EPERM)
        return sandboxd_error_new("permission_denied",
                                  "no permission to use the socket %s: join the group that owns it "
                                  "and log in again, or start your own daemon with `sandboxd`",
                                  path);
    if (is_absent(cause))
        return sandboxd_error_new("daemon_unavailable", "no daemon listens at %s: " HOW_TO_START,
                                  path);
    return sandboxd_error_new("daemon_unavailable", "cannot connect to %s: %s", path,
                              strerror(cause));
}

static struct sandboxd_error *dial_one(const char *path, int *fd)
{
    int cause = connect_to(path, fd);
    return cause ? explain(path, cause) : NULL;
}

static struct sandboxd_error *dial_user_then_system(const char *user_socket, int *fd)
{
    int user_cause = connect_to(user_socket, fd);
    if (!user_cause)
        return NULL;
    /* A daemon that is there but busy holds the user's tasks: another one would not do. */
    if (user_cause == ETIMEDOUT)
        return explain(user_socket, user_cause);

    int system_cause = connect_to(SYSTEM_SOCKET, fd);
    if (!system_cause)
        return NULL;
    if (!is_absent(system_cause))
        return explain(SYSTEM_SOCKET, system_cause);
    if (!is_absent(user_cause))
        return explain(user_socket, user_cause);
    return sandboxd_error_new("daemon_unavailable",
                              "no daemon listens at %s or " SYSTEM_SOCKET ": " HOW_TO_START,
                              user_socket);
}

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

struct sandboxd_error *sandboxd_dial_find_key(const char **key)
{
    *key = variable("SANDBOXD_KEY");
    if (!*key || !(*key)[strspn(*key, KEY_CHARACTERS)])
        return NULL;
    return sandboxd_error_new("unauthenticated", "SANDBOXD_KEY does not look like a key: it must "
                                                 "hold only letters, digits and _");
}

static struct sandboxd_error *dial_gateway(const char *url, const char *key,
                                           struct sandboxd_transport *transport)
{
    struct sandboxd_error *error =
        sandboxd_websocket_open(url, key, variable("SANDBOXD_CA_FILE"), &transport->websocket);
    if (!error)
        transport->fd = sandboxd_websocket_fd(transport->websocket);
    return error;
}

struct sandboxd_error *sandboxd_dial(const char *path, const char *key,
                                     struct sandboxd_transport *transport)
{
    int *fd = &transport->fd;
    if (!path)
        path = variable("SANDBOXD_SOCKET");
    if (path && sandboxd_url_is(path))
        return dial_gateway(path, key, transport);
    if (path)
        return dial_one(path, fd);

    const char *runtime_dir = variable("XDG_RUNTIME_DIR");
    if (!runtime_dir)
        return dial_one(SYSTEM_SOCKET, fd);

    char *user_socket;
    if (asprintf(&user_socket, "%s/" USER_SOCKET_NAME, runtime_dir) < 0)
        return sandboxd_error_no_memory();
    struct sandboxd_error *error = dial_user_then_system(user_socket, fd);
    free(user_socket);
    return error;
}
