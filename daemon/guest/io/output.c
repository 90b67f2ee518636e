#include "daemon/guest/io/output.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/guest/base/ring.h"

#define READS_PER_TURN 8

struct output {
    struct loop *loop;
    struct stream *stream;
    struct output_options options;
    struct watch pipe;
    bool readable;
    bool ended;
    uint64_t total;
    uint64_t unread; /* what still counts: without bound until the end */
    uint64_t head_left;
    struct ring tail;
    size_t tail_charge;
};

static void on_readable(void *context)
{
    struct output *output = context;

    output->readable = true;
    stream_wake(output->stream);
}

static struct output *allocate(struct loop *loop, struct stream *stream,
                               const struct output_options *options, int fd)
{
    struct output *output = xmalloc(sizeof(*output));

    *output = (struct output){loop, stream, *options, {on_readable, output, fd}};
    output->unread = UINT64_MAX;
    output->head_left = options->limit - options->limit / 2;
    return output;
}

struct output *output_new(struct loop *loop, struct stream *stream,
                          const struct output_options *options, int *far_end)
{
    struct output *output = allocate(loop, stream, options, -1);

    if (pipe_open_output(options->terminal, &output->pipe.fd, far_end) &&
        loop_watch(loop, &output->pipe, EPOLLIN | EPOLLET))
        return output;
    loop_close(loop, &output->pipe);
    free(output);
    return NULL;
}

struct output *output_adopt(struct loop *loop, struct stream *stream,
                            const struct output_options *options, struct pipe_end pipe)
{
    struct output *output = allocate(loop, stream, options, pipe.fd);

    if (pipe.fd >= 0 && !loop_watch(loop, &output->pipe, EPOLLIN | EPOLLET))
        memory_close_at(&output->pipe.fd);
    return output;
}

void output_free(struct output *output)
{
    if (!output)
        return;
    loop_unwatch(output->loop, &output->pipe);
    pipe_discard(output->loop, output->pipe.fd);
    *output->options.tail_budget += output->tail_charge;
    ring_clear(&output->tail);
    free(output);
}

struct pipe_end output_take_pipe(struct output *output)
{
    if (!output)
        return (struct pipe_end){-1};
    loop_unwatch(output->loop, &output->pipe);
    return (struct pipe_end){TAKE_FD(output->pipe.fd), output->options.terminal != NULL};
}

void output_end(struct output *output)
{
    output->unread = pipe_pending(output->pipe.fd, output->options.terminal != NULL);
    output->readable = true;
    output->ended = true;
}

uint64_t output_total(const struct output *output)
{
    return output->total;
}

static size_t read_pipe(struct output *output, uint8_t *into, size_t room)
{
    ssize_t size = read(output->pipe.fd, into, (size_t)MIN(room, output->unread));

    if (size <= 0) {
        output->readable = false;
        return 0;
    }
    pipe_widen_for_bulk(output->pipe.fd, output->total, (size_t)size);
    output->total += (size_t)size;
    output->unread -= (size_t)size;
    return (size_t)size;
}

/* False if the stream has no room. */
static bool read_head(struct output *output)
{
    size_t room = stream_room(output->stream);

    if (room == 0)
        return false;
    room = (size_t)MIN(room, output->head_left);

    size_t size = read_pipe(output, stream_reserve(output->stream, room), room);
    if (size > 0)
        stream_commit(output->stream, output->options.type, size);
    output->head_left -= size;
    return true;
}

static void read_tail(struct output *output)
{
    size_t room;

    if (!output->tail.data)
        output->tail_charge = ring_init_within(&output->tail, (size_t)(output->options.limit / 2),
                                               output->options.tail_budget);

    uint8_t *into = ring_reserve(&output->tail, &room);
    ring_commit(&output->tail, read_pipe(output, into, room));
}

static bool send_tail(struct output *output)
{
    struct ring *tail = &output->tail;

    while (tail->size > output->options.limit / 2)
        ring_take(tail, tail->size - (size_t)(output->options.limit / 2));
    while (tail->size > 0) {
        struct bytes piece = ring_take(tail, stream_room(output->stream));

        if (piece.size == 0)
            return false;
        memcpy(stream_reserve(output->stream, piece.size), piece.data, piece.size);
        stream_commit(output->stream, output->options.type, piece.size);
    }
    return true;
}

bool output_pump(struct output *output)
{
    for (int reads = 0; output->readable && output->unread > 0; reads++) {
        if (reads == READS_PER_TURN) {
            stream_wake(output->stream);
            return false;
        }
        if (output->head_left == 0)
            read_tail(output);
        else if (!read_head(output))
            return false;
    }
    if (!output->ended)
        return false;
    output->unread = 0;
    return send_tail(output);
}
