#include "daemon/guest/io/dialer.h"

#include <sys/param.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/guest/base/failure.h"
#include "protocol/frame.h"

/* A new daemon waits this long at most for a guest. Polling needs no inotify instance. */
#define FIRST_INTERVAL (5 * MILLISECOND)
#define LAST_INTERVAL (200 * MILLISECOND)

struct dialer {
    struct loop *loop;
    dialer_connected_fn *connected;
    void *context;
    struct timer retry;
    uint64_t interval;
    uint8_t secret[FRAME_SECRET_SIZE];
};

bool dialer_try(struct dialer *dialer)
{
    const struct sockaddr_un address = {AF_UNIX, FRAME_SOCKET_FOLDER "/" FRAME_SOCKET_NAME};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        send(fd, dialer->secret, sizeof(dialer->secret), MSG_NOSIGNAL) < 0)
        return false;
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){FRAME_SOCKET_BUFFER}, sizeof(int));
    dialer->connected(dialer->context, TAKE_FD(fd));
    return true;
}

static void on_retry(void *context)
{
    struct dialer *dialer = context;

    dialer->interval = MIN(2 * dialer->interval, LAST_INTERVAL);
    if (!dialer_try(dialer))
        dialer_retry(dialer);
}

void dialer_retry(struct dialer *dialer)
{
    loop_set_timer(dialer->loop, &dialer->retry, loop_now() + dialer->interval);
}

void dialer_stop(struct dialer *dialer)
{
    loop_stop_timer(&dialer->retry);
    dialer->interval = FIRST_INTERVAL;
}

struct dialer *dialer_new(struct loop *loop, dialer_connected_fn *connected, void *context)
{
    struct dialer *dialer = xmalloc(sizeof(*dialer));

    *dialer = (struct dialer){loop, connected, context, {on_retry, dialer}, FIRST_INTERVAL};
    if (getrandom(dialer->secret, sizeof(dialer->secret), 0) != sizeof(dialer->secret))
        failure_fatal("cannot get random bytes");
    return dialer;
}
