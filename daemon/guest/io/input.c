#include "daemon/guest/io/input.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/guest/io/stdin_pipe.h"

struct input {
    struct stream *stream;
    struct inlet *inlet;
    struct buffer queue; /* bounded by the stream's credit */
    bool ended;
};

/* Returns how much of `data` is dealt with. */
static size_t pass_on(struct input *input, struct bytes data)
{
    size_t size = inlet_write(input->inlet, data);

    if (!inlet_is_open(input->inlet))
        size = data.size;
    stream_credit(input->stream, size);
    return size;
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
        inlet_end(input->inlet);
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
    inlet_close(input->inlet);
    flush(input);
}

struct input *input_new(struct loop *loop, struct stream *stream, struct terminal *terminal,
                        int *far_end)
{
    struct input *input = xmalloc(sizeof(*input));

    *input = (struct input){stream, inlet_new(loop, terminal, flush, input, far_end)};
    if (input->inlet)
        return input;
    input_free(input);
    return NULL;
}

void input_free(struct input *input)
{
    if (!input)
        return;
    inlet_free(input->inlet);
    buffer_clear(&input->queue);
    free(input);
}
