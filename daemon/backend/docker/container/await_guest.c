#include "daemon/backend/docker/container/await_guest.h"

#include <errno.h>
#include <math.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/backend/docker/api/attach.h"
#include "daemon/backend/docker/api/direct_sockets.h"
#include "daemon/base/delay.h"
#include "daemon/net/listener.h"

#define FIRST_PAUSE_SECONDS 0.1
#define LONGEST_PAUSE_SECONDS 1.0
/* A guest that has connected before is given time for several of its retries. */
#define RECONNECT_SECONDS 1.0
/* Past this the attach is the link, so that a silent guest fails the greeting as any other does. */
#define GIVE_UP_SECONDS 10.0
#define MAX_REASON 200

/* Commands can connect too. A newer connection pushes the oldest silent one out. */
#define MAX_SILENT 16

struct wait {
    struct chain chain;
    struct docker *docker;
    char *name;
    await_guest_fn *done;
    double waited;
    bool has_connected_before;

    struct listener *listener;
    struct event *silent[MAX_SILENT];
    size_t silent_count; /* ever */
    struct byte_stream *direct;
    struct byte_stream *attach;
};

static void pause_then_inspect(struct wait *wait);

static void drop_silent(struct event **slot)
{
    if (!*slot)
        return;

    int fd = event_get_fd(*slot);
    event_free(TAKE(*slot));
    close(fd);
}

static void wait_clear(void *chain)
{
    struct wait *wait = chain;

    for (size_t i = 0; i < MAX_SILENT; i++)
        drop_silent(&wait->silent[i]);
    listener_free(wait->listener);
    byte_stream_free(wait->direct);
    byte_stream_free(wait->attach);
    direct_sockets_unlink(wait->docker->sockets, wait->name);
}

static void finish(struct wait *wait, const struct error *error, enum inspect_state state,
                   struct backend_link link)
{
    wait->done(wait->chain.context, error, state, link);
    chain_free(wait);
}

/* The socket. */

static void finish_direct(void *context)
{
    struct wait *wait = context;

    finish(wait, NULL, INSPECT_RUNNING, (struct backend_link){TAKE(wait->direct), .is_own = true});
}

/* False if it has said nothing yet. The guest sends its secret in one piece. */
static bool hear(struct wait *wait, int fd)
{
    uint8_t secret[FRAME_SECRET_SIZE];
    ssize_t size = recv(fd, secret, sizeof(secret), 0);

    if (size < 0 && errno == EAGAIN)
        return false;
    if (wait->direct || size != sizeof(secret) ||
        !direct_sockets_admit(wait->docker->sockets, wait->name, secret)) {
        close(fd);
        return true;
    }
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){FRAME_SOCKET_BUFFER}, sizeof(int));
    wait->direct = byte_stream_new(wait->docker->base, fd, BYTE_STREAM_RAW, (struct bytes){0});
    byte_stream_free(TAKE(wait->attach));
    job_cancel(wait->chain.step);
    wait->chain.step = delay_start(wait->docker->base, 0, finish_direct, wait);
    return true;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct wait *wait = context;

    (void)what;
    for (size_t i = 0; i < MAX_SILENT; i++)
        if (wait->silent[i] && event_get_fd(wait->silent[i]) == fd)
            event_free(TAKE(wait->silent[i]));
    if (!hear(wait, fd))
        close(fd);
}

static void on_accepted(void *context, int fd)
{
    struct wait *wait = context;

    if (hear(wait, fd))
        return;

    struct event **slot = &wait->silent[wait->silent_count++ % MAX_SILENT];
    drop_silent(slot);
    *slot = xcheck(event_new(wait->docker->base, fd, EV_READ, on_readable, wait));
    event_add(*slot, NULL);
}

/* The attach. */

static void finish_attached(struct wait *wait)
{
    const char *why = direct_sockets_failure(wait->docker->sockets, wait->name);

    finish(wait, NULL, INSPECT_RUNNING, (struct backend_link){TAKE(wait->attach), why});
}

static void on_reason(void *context, struct bytes reason)
{
    struct wait *wait = context;
    struct direct_sockets *sockets = wait->docker->sockets;
    struct bytes text = bytes_take(&reason, MAX_REASON);
    AUTO_FREE char *why = xasprintf("the guest cannot connect to the daemon's socket (%.*s)",
                                    (int)text.size, (const char *)text.data);

    /* If it could before, someone has restarted the container, which says nothing of others. */
    if (!wait->has_connected_before)
        direct_sockets_note_failure(sockets, wait->name, why);
    direct_sockets_forget_secret(sockets, wait->name);
    job_cancel(wait->chain.step);
    finish_attached(wait);
}

static void on_attach_closed(void *context, const char *diagnostics)
{
    struct wait *wait = context;

    (void)diagnostics;
    byte_stream_free(TAKE(wait->attach));
}

static void on_attached(void *context, const struct error *error, int status,
                        struct byte_stream *stream)
{
    static const struct byte_stream_handler handler = {on_reason, on_attach_closed};
    struct wait *wait = context;

    (void)status;
    if (error && wait->waited >= GIVE_UP_SECONDS) {
        finish(wait, error, INSPECT_RUNNING, (struct backend_link){0});
        return;
    }
    wait->attach = stream;
    if (wait->waited >= GIVE_UP_SECONDS) {
        finish_attached(wait);
        return;
    }
    if (stream) {
        byte_stream_start(stream, &handler, wait);
        byte_stream_write(stream, (struct bytes){&(uint8_t){FRAME_ASK_WHY}, 1});
    }
    pause_then_inspect(wait);
}

static void on_inspected(void *context, const struct error *error, enum inspect_state state)
{
    struct wait *wait = context;

    if (error || state != INSPECT_RUNNING)
        finish(wait, error, state, (struct backend_link){0});
    else if (wait->attach && wait->waited >= GIVE_UP_SECONDS)
        finish_attached(wait);
    else if (wait->attach || (wait->has_connected_before && wait->waited < RECONNECT_SECONDS))
        pause_then_inspect(wait);
    else
        wait->chain.step = attach_start(wait->docker, wait->name, on_attached, wait);
}

static void inspect(void *context)
{
    struct wait *wait = context;

    wait->chain.step =
        inspect_container(wait->docker, OWNED_SANDBOX, wait->name, on_inspected, wait);
}

static void pause_then_inspect(struct wait *wait)
{
    double pause = fmin(FIRST_PAUSE_SECONDS + wait->waited, LONGEST_PAUSE_SECONDS);

    wait->waited += pause;
    wait->chain.step = delay_start(wait->docker->base, pause, inspect, wait);
}

struct job *await_guest(struct docker *docker, const char *name, int listener, await_guest_fn *done,
                        void *context)
{
    struct wait *wait = chain_new(sizeof(*wait), wait_clear, NULL, context);

    wait->docker = docker;
    wait->name = chain_own(wait, xstrdup(name));
    wait->done = done;
    wait->has_connected_before = direct_sockets_has_secret(docker->sockets, name);
    wait->listener = listener_new(docker->base, listener, on_accepted, wait);
    pause_then_inspect(wait);
    return &wait->chain.job;
}
