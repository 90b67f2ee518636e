#include "daemon/guest/io/stdin_pipe.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/guest/io/pipe.h"

#define FIRST_RETRY MILLISECOND
#define LONGEST_RETRY (50 * MILLISECOND)

struct stdin_pipe {
    struct loop *loop;
    struct terminal *terminal;
    struct watch watch;
    struct timer retry; /* while a terminal is busy */
    uint64_t retry_interval;
    uint64_t written;
};

struct stdin_pipe *stdin_pipe_new(struct loop *loop, struct terminal *terminal, loop_fn *ready,
                                  void *context, int *far_end)
{
    struct stdin_pipe *pipe = xmalloc(sizeof(*pipe));

    *pipe =
        (struct stdin_pipe){loop, terminal, {ready, context, -1}, {ready, context}, FIRST_RETRY};
    if (pipe_open_input(terminal, &pipe->watch.fd, far_end) &&
        loop_watch(loop, &pipe->watch, EPOLLOUT | EPOLLET))
        return pipe;
    stdin_pipe_free(pipe);
    return NULL;
}

void stdin_pipe_free(struct stdin_pipe *pipe)
{
    if (pipe)
        stdin_pipe_close(pipe);
    free(pipe);
}

/* Goes on until the terminal refuses, since only then is `ready` sure to be called. */
static size_t type(struct stdin_pipe *pipe, struct bytes data)
{
    struct bytes rest = data;
    ssize_t size = 0;

    while (rest.size > 0 && (size = terminal_type(pipe->terminal, rest)) > 0) {
        bytes_take(&rest, (size_t)size);
        pipe->retry_interval = FIRST_RETRY;
    }
    if (size < 0 && errno == EBUSY) {
        loop_set_timer(pipe->loop, &pipe->retry, loop_now() + pipe->retry_interval);
        pipe->retry_interval = MIN(2 * pipe->retry_interval, LONGEST_RETRY);
    } else if (size < 0 && errno != EAGAIN) {
        stdin_pipe_close(pipe);
    }
    return data.size - rest.size;
}

size_t stdin_pipe_write(struct stdin_pipe *pipe, struct bytes data)
{
    if (!stdin_pipe_is_open(pipe) || data.size == 0)
        return 0;
    if (pipe->terminal)
        return type(pipe, data);

    /* Before the write: only a pipe that it leaves full is sure to call `ready`. */
    pipe_widen_for_bulk(pipe->watch.fd, pipe->written, data.size);

    ssize_t size = write(pipe->watch.fd, data.data, data.size);
    if (size < 0 && errno != EAGAIN)
        stdin_pipe_close(pipe);
    if (size < 0)
        return 0;
    pipe->written += (size_t)size;
    return (size_t)size;
}

bool stdin_pipe_is_open(const struct stdin_pipe *pipe)
{
    return pipe->watch.fd >= 0;
}

void stdin_pipe_end(struct stdin_pipe *pipe)
{
    if (pipe->terminal && stdin_pipe_is_open(pipe))
        terminal_end_input(pipe->terminal);
    stdin_pipe_close(pipe);
}

void stdin_pipe_close(struct stdin_pipe *pipe)
{
    loop_stop_timer(&pipe->retry);
    loop_close(pipe->loop, &pipe->watch);
}
