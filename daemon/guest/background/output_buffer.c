#include "daemon/guest/background/output_buffer.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/guest/base/ring.h"
#include "daemon/guest/io/pipe.h"

struct backlog {
    struct loop *loop;
    struct backlog_options options;
    struct watch pipe;
    struct step read_on;
    struct ring kept;
    size_t charge;
    uint64_t total;
};

/* False if the pipe may hold more. */
static bool take_pending(struct backlog *backlog)
{
    bool is_terminal = backlog->options.terminal != NULL;
    size_t size = pipe_pending(backlog->pipe.fd, is_terminal);

    if (size > 0 && !backlog->kept.data)
        backlog->charge =
            ring_init_within(&backlog->kept, GUEST_KEPT_OUTPUT, backlog->options.budget);
    while (size > 0) {
        size_t room;
        uint8_t *into = ring_reserve(&backlog->kept, &room);
        ssize_t piece = read(backlog->pipe.fd, into, MIN(room, size));

        if (piece <= 0)
            return true;
        ring_commit(&backlog->kept, (size_t)piece);
        backlog->total += (size_t)piece;
        size -= (size_t)piece;
    }
    return !is_terminal;
}

static void on_readable(void *context)
{
    struct backlog *backlog = context;

    if (!take_pending(backlog))
        loop_defer(backlog->loop, &backlog->read_on);
    backlog->options.grown(backlog->options.context);
}

struct backlog *backlog_new(struct loop *loop, const struct backlog_options *options, int *far_end)
{
    struct backlog *backlog = xmalloc(sizeof(*backlog));

    *backlog = (struct backlog){loop, *options, {on_readable, backlog, -1}, {on_readable, backlog}};
    if (pipe_open_output(options->terminal, &backlog->pipe.fd, far_end) &&
        loop_watch(loop, &backlog->pipe, EPOLLIN | EPOLLET))
        return backlog;
    backlog_free(backlog);
    return NULL;
}

void backlog_end(struct backlog *backlog)
{
    if (!backlog)
        return;
    take_pending(backlog);
    loop_stop_step(&backlog->read_on);
    loop_unwatch(backlog->loop, &backlog->pipe);
    pipe_discard(backlog->loop, TAKE_FD(backlog->pipe.fd));

    size_t spare = backlog->charge - MIN(backlog->charge, backlog->kept.size);
    ring_shrink(&backlog->kept);
    backlog->charge -= spare;
    *backlog->options.budget += spare;
}

void backlog_free(struct backlog *backlog)
{
    if (!backlog)
        return;
    loop_stop_step(&backlog->read_on);
    loop_close(backlog->loop, &backlog->pipe);
    *backlog->options.budget += backlog->charge;
    ring_clear(&backlog->kept);
    free(backlog);
}

uint64_t backlog_first(const struct backlog *backlog)
{
    return backlog->total - backlog->kept.size;
}

uint64_t backlog_total(const struct backlog *backlog)
{
    return backlog->total;
}

void backlog_copy(const struct backlog *backlog, uint64_t offset, uint8_t *into, size_t size)
{
    ring_copy(&backlog->kept, (size_t)(offset - backlog_first(backlog)), into, size);
}
