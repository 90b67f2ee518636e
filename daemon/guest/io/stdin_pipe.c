#include "daemon/guest/io/stdin_pipe.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/guest/io/pipe.h"

struct inlet {
    struct loop *loop;
    struct terminal *terminal;
    struct watch watch;
};

struct inlet *inlet_new(struct loop *loop, struct terminal *terminal, loop_fn *ready, void *context,
                        int *far_end)
{
    struct inlet *inlet = xmalloc(sizeof(*inlet));

    *inlet = (struct inlet){loop, terminal, {ready, context, -1}};
    if (pipe_open_input(terminal, &inlet->watch.fd, far_end) &&
        loop_watch(loop, &inlet->watch, EPOLLOUT | EPOLLET))
        return inlet;
    inlet_free(inlet);
    return NULL;
}

void inlet_free(struct inlet *inlet)
{
    if (inlet)
        inlet_close(inlet);
    free(inlet);
}

size_t inlet_write(struct inlet *inlet, struct bytes data)
{
    if (!inlet_is_open(inlet) || data.size == 0)
        return 0;

    ssize_t size = write(inlet->watch.fd, data.data, data.size);
    if (size < 0 && errno != EAGAIN)
        inlet_close(inlet);
    return size < 0 ? 0 : (size_t)size;
}

bool inlet_is_open(const struct inlet *inlet)
{
    return inlet->watch.fd >= 0;
}

void inlet_end(struct inlet *inlet)
{
    if (inlet->terminal && inlet_is_open(inlet))
        terminal_end_input(inlet->terminal);
    inlet_close(inlet);
}

void inlet_close(struct inlet *inlet)
{
    loop_close(inlet->loop, &inlet->watch);
}
