#include "daemon/backend/docker/api/attach.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/backend/docker/api/engine.h"
#include "daemon/base/delay.h"
#include "daemon/net/http.h"

#define TIMEOUT_SECONDS 30
#define FULL_BACKLOG_PAUSE_SECONDS 0.02
#define READ_SIZE 4096
#define MAX_REPLY ((size_t)64 << 10)

struct attach {
    struct job job;
    struct docker *docker;
    struct job *deadline;
    struct job *pause;
    int fd;
    struct event *ready;
    char *request;
    size_t sent;
    struct buffer reply;
    attach_fn *done;
    void *context;
};

static void stop_watching(struct attach *attach)
{
    if (attach->ready)
        event_free(TAKE(attach->ready));
}

static void attach_free(struct job *job)
{
    struct attach *attach = (struct attach *)job;

    job_cancel(attach->deadline);
    job_cancel(attach->pause);
    stop_watching(attach);
    memory_close_at(&attach->fd);
    free(attach->request);
    buffer_clear(&attach->reply);
    free(attach);
}

static void watch(struct attach *attach, short what, event_callback_fn callback)
{
    stop_watching(attach);
    attach->ready =
        xcheck(event_new(attach->docker->base, attach->fd, what | EV_PERSIST, callback, attach));
    event_add(attach->ready, NULL);
}

static void fail(struct attach *attach, const char *reason)
{
    struct engine *engine = attach->docker->engine;
    AUTO_ERROR struct error *error = endpoint_unavailable(engine_endpoint(engine), reason);

    engine_forget(engine);
    attach->done(attach->context, error, 0, NULL);
    attach_free(&attach->job);
}

static void finish(struct attach *attach, const struct reply_head *head)
{
    AUTO_ERROR struct error *error =
        head->status ? reply_refusal(head->status, head->rest) : reply_lacks("an HTTP status");
    struct byte_stream *stream = NULL;

    stop_watching(attach);
    if (!error)
        stream = byte_stream_new(attach->docker->base, TAKE_FD(attach->fd), BYTE_STREAM_MULTIPLEXED,
                                 head->rest);
    attach->done(attach->context, error, head->status, stream);
    attach_free(&attach->job);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct attach *attach = context;
    ssize_t size = read(fd, buffer_reserve(&attach->reply, READ_SIZE), READ_SIZE);
    struct reply_head head;

    (void)what;
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0) {
        fail(attach, size < 0 ? strerror(errno) : "it closed the connection");
        return;
    }
    attach->reply.size += (size_t)size;
    if (reply_split_head(buffer_bytes(&attach->reply), &head))
        finish(attach, &head);
    else if (attach->reply.size > MAX_REPLY)
        fail(attach, "its reply has no end");
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct attach *attach = context;
    const char *rest = attach->request + attach->sent;
    ssize_t size = send(fd, rest, strlen(rest), MSG_NOSIGNAL);

    (void)what;
    if (size < 0) {
        if (errno != EAGAIN && errno != EINTR)
            fail(attach, strerror(errno));
        return;
    }
    attach->sent += (size_t)size;
    if (!attach->request[attach->sent])
        watch(attach, EV_READ, on_readable);
}

static void try_to_connect(void *context)
{
    struct attach *attach = context;
    const struct engine *engine = attach->docker->engine;
    const struct engine_features *features = engine_features(engine);

    attach->pause = NULL;
    attach->fd =
        endpoint_connect(engine_endpoint(engine), features->peer_host, features->peer_port);
    if (attach->fd >= 0)
        watch(attach, EV_WRITE, on_writable);
    else if (errno == EAGAIN)
        attach->pause =
            delay_start(attach->docker->base, FULL_BACKLOG_PAUSE_SECONDS, try_to_connect, attach);
    else
        fail(attach, strerror(errno));
}

static void on_deadline(void *context)
{
    struct attach *attach = context;

    attach->deadline = NULL;
    fail(attach, "an attach timed out");
}

static char *format_request(const struct engine *engine, const char *name)
{
    AUTO_FREE char *escaped = http_escape(name);

    return xasprintf(
        "POST /v%s/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys= HTTP/1.1\r\n"
        "Host: %s\r\n"
        "User-Agent: sandboxd/" SANDBOXD_VERSION "\r\n"
        "Connection: Upgrade\r\n"
        "Upgrade: tcp\r\n"
        "Content-Length: 0\r\n"
        "\r\n",
        engine_features(engine)->api_version, escaped, engine_endpoint(engine)->authority);
}

struct job *attach_start(struct docker *docker, const char *name, attach_fn *done, void *context)
{
    struct attach *attach = xmalloc(sizeof(*attach));

    *attach = (struct attach){
        .job = {attach_free},
        .docker = docker,
        .deadline = delay_start(docker->base, TIMEOUT_SECONDS, on_deadline, attach),
        .pause = delay_start(docker->base, 0, try_to_connect, attach),
        .fd = -1,
        .request = format_request(docker->engine, name),
        .done = done,
        .context = context,
    };
    return &attach->job;
}
