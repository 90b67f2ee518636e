#include "daemon/guest/input.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/guest/pipe.h"

struct input {
    struct loop *loop;
    struct stream *stream;
    struct watch pipe;
    struct buffer queue; /* bounded by the stream's credit */
    bool ended;
};

/* Returns how much of `data` is dealt with. */
static size_t pass_on(struct input *input, struct bytes data)
{
    ssize_t size =
        input->pipe.fd < 0 ? (ssize_t)data.size : write(input->pipe.fd, data.data, data.size);

    if (size < 0 && errno == EAGAIN)
        return 0;
    if (size < 0) {
        loop_close(input->loop, &input->pipe);
        size = (ssize_t)data.size;
    }
    stream_credit(input->stream, (size_t)size);
    return (size_t)size;
}

static void flush(void *context)
{
    struct input *input = context;
    struct buffer *queue = &input->queue;

    if (queue->size > 0) {
        size_t size = pass_on(input, buffer_bytes(queue));

        queue->size -= size;
        memmove(queue->data, queue->data + size, queue->size);
    }
    if (queue->size == 0 && input->ended)
        loop_close(input->loop, &input->pipe);
}

void input_write(struct input *input, struct bytes data)
{
    if (input->queue.size == 0)
        bytes_take(&data, pass_on(input, data));
    buffer_append(&input->queue, data.data, data.size);
}

void input_end(struct input *input)
{
    input->ended = true;
    flush(input);
}

void input_close(struct input *input)
{
    loop_close(input->loop, &input->pipe);
    flush(input);
}

struct input *input_new(struct loop *loop, struct stream *stream, int *far_end)
{
    struct input *input = xmalloc(sizeof(*input));

    *input = (struct input){loop, stream, {flush, input, -1}};
    if (pipe_open_input(&input->pipe.fd, far_end) &&
        loop_watch(loop, &input->pipe, EPOLLOUT | EPOLLET))
        return input;
    input_free(input);
    return NULL;
}

void input_free(struct input *input)
{
    if (!input)
        return;
    loop_close(input->loop, &input->pipe);
    buffer_clear(&input->queue);
    free(input);
}
