#include "daemon/guest/backlog.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/guest/pipe.h"
#include "daemon/guest/ring.h"

#define KEPT_SIZE ((size_t)1 << 20)

struct backlog {
    struct loop *loop;
    size_t *budget;
    struct watch pipe;
    struct ring kept;
    size_t charge;
    uint64_t total; /* the place in the stream at which `kept` ends */
};

static size_t waiting(const struct backlog *backlog)
{
    int size = 0;

    ioctl(backlog->pipe.fd, FIONREAD, &size);
    return (size_t)size;
}

static void take(struct backlog *backlog, size_t size)
{
    if (size > 0 && !backlog->kept.data)
        backlog->charge = ring_init_within(&backlog->kept, KEPT_SIZE, backlog->budget);
    while (size > 0) {
        size_t room;
        uint8_t *into = ring_reserve(&backlog->kept, &room);
        ssize_t piece = read(backlog->pipe.fd, into, MIN(room, size));

        if (piece <= 0)
            return;
        ring_commit(&backlog->kept, (size_t)piece);
        backlog->total += (size_t)piece;
        size -= (size_t)piece;
    }
}

static void on_readable(void *context)
{
    take(context, waiting(context));
}

struct backlog *backlog_new(struct loop *loop, size_t *budget, int *far_end)
{
    struct backlog *backlog = xmalloc(sizeof(*backlog));

    *backlog = (struct backlog){loop, .pipe = {on_readable, backlog, -1}};
    backlog->budget = budget;
    if (pipe_open_output(NULL, &backlog->pipe.fd, far_end) &&
        loop_watch(loop, &backlog->pipe, EPOLLIN | EPOLLET))
        return backlog;
    backlog_free(backlog);
    return NULL;
}

void backlog_end(struct backlog *backlog)
{
    if (!backlog)
        return;
    take(backlog, waiting(backlog));
    loop_unwatch(backlog->loop, &backlog->pipe);
    pipe_discard(backlog->loop, TAKE_FD(backlog->pipe.fd));
}

void backlog_free(struct backlog *backlog)
{
    if (!backlog)
        return;
    loop_close(backlog->loop, &backlog->pipe);
    *backlog->budget += backlog->charge;
    ring_clear(&backlog->kept);
    free(backlog);
}
