#include "daemon/guest/io/pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define DISCARD_SIZE ((size_t)64 << 10)
/* More than any kernel lets a terminal hold. */
#define TERMINAL_CAPACITY ((size_t)1 << 20)
#define BULK_SIZE ((uint64_t)1 << 20)
#define BULK_CAPACITY (256 << 10)

struct discarder {
    struct loop *loop;
    struct watch watch;
};

static bool open_pipe(int *read_end, int *write_end, const int *guest_end)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    *read_end = ends[0];
    *write_end = ends[1];
    fcntl(*guest_end, F_SETFL, O_NONBLOCK);
    /* Opening /dev/stdout checks the pipe's own mode, and the command may be any user's. */
    fchmod(*guest_end, 0666);
    return true;
}

bool pipe_open_input(const struct terminal *terminal, int *guest_end, int *far_end)
{
    return terminal ? terminal_connect(terminal, guest_end, far_end)
                    : open_pipe(far_end, guest_end, guest_end);
}

bool pipe_open_output(const struct terminal *terminal, int *guest_end, int *far_end)
{
    return terminal ? terminal_connect(terminal, guest_end, far_end)
                    : open_pipe(guest_end, far_end, guest_end);
}

void pipe_widen_for_bulk(int guest_end, uint64_t earlier, size_t size)
{
    if (earlier < BULK_SIZE && earlier + size >= BULK_SIZE)
        fcntl(guest_end, F_SETPIPE_SZ, BULK_CAPACITY);
}

size_t pipe_pending(int guest_end, bool is_terminal)
{
    int size = 0;

    /* FIONREAD misses what is still on its way through a terminal. A read waits for that. */
    if (is_terminal)
        return TERMINAL_CAPACITY;
    ioctl(guest_end, FIONREAD, &size);
    return (size_t)size;
}

bool pipe_discard_some(int fd)
{
    char waste[DISCARD_SIZE];
    ssize_t size = read(fd, waste, sizeof(waste));

    return size > 0 || (size < 0 && errno == EAGAIN);
}

static void free_discarder(struct discarder *discarder)
{
    loop_close(discarder->loop, &discarder->watch);
    free(discarder);
}

static void on_readable(void *context)
{
    struct discarder *discarder = context;

    if (!pipe_discard_some(discarder->watch.fd))
        free_discarder(discarder);
}

void pipe_discard(struct loop *loop, int guest_end)
{
    AUTO_CLOSE int fd = guest_end;

    if (fd < 0 || !pipe_discard_some(fd))
        return;

    struct discarder *discarder = xmalloc(sizeof(*discarder));
    *discarder = (struct discarder){loop, {on_readable, discarder, TAKE_FD(fd)}};
    if (!loop_watch(loop, &discarder->watch, EPOLLIN))
        free_discarder(discarder);
}
