#include "daemon/guest/background/stdin_queue.h"

#include <stdlib.h>

#include "daemon/guest/base/failure.h"
#include "daemon/guest/io/stdin_pipe.h"

#define CLOSED                                                                         \
    "that process takes no more input: it has ended, its input was closed, or it was " \
    "spawned without `stream_input` or `tty`"

struct stdin_queue {
    struct stdin_pipe *pipe;
    struct list feeds;
};

struct feed {
    struct stdin_queue *queue;
    struct list link;
    struct stream *stream; /* NULL for the preloaded one, which has a `budget` */
    size_t *budget;
    struct buffer data;
    size_t written; /* of the queue */
    bool ended;
    bool then_close;
};

static void finish(struct feed *feed, struct bytes result)
{
    if (feed->stream)
        stream_finish(feed->stream, result);
    else
        *feed->budget += feed->data.size;
    list_remove(&feed->link);
    buffer_clear(&feed->data);
    free(feed);
}

static void refuse_all(struct stdin_queue *queue)
{
    AUTO_BUFFER struct buffer failure = {0};

    failure_set(&failure, FAILURE_NOT_FOUND, CLOSED);
    LIST_FOREACH(feed, &queue->feeds, struct feed, link)
        finish(feed, buffer_bytes(&failure));
}

/* True once all that has come so far is written. */
static bool write_data(struct feed *feed)
{
    struct bytes rest = buffer_bytes(&feed->data);

    bytes_take(&rest, feed->written);
    for (size_t size; (size = stdin_pipe_write(feed->queue->pipe, rest)) > 0;) {
        bytes_take(&rest, size);
        feed->written += size;
    }
    if (rest.size > 0 || !feed->stream)
        return rest.size == 0;
    /* Only now, so that the credit bounds the queue. */
    stream_credit(feed->stream, feed->written);
    feed->data.size = feed->written = 0;
    return true;
}

static void flush(void *context)
{
    struct stdin_queue *queue = context;

    LIST_FOREACH(feed, &queue->feeds, struct feed, link) {
        if (!stdin_pipe_is_open(queue->pipe) || !write_data(feed) || !feed->ended)
            break;
        if (feed->then_close)
            stdin_pipe_end(queue->pipe);
        finish(feed, (struct bytes){0});
    }
    if (!stdin_pipe_is_open(queue->pipe))
        refuse_all(queue);
}

struct stdin_queue *stdin_queue_new(struct loop *loop, struct terminal *terminal, int *far_end)
{
    struct stdin_queue *queue = xmalloc(sizeof(*queue));

    list_init(&queue->feeds);
    queue->pipe = stdin_pipe_new(loop, terminal, flush, queue, far_end);
    if (queue->pipe)
        return queue;
    free(queue);
    return NULL;
}

void stdin_queue_free(struct stdin_queue *queue)
{
    if (!queue)
        return;
    refuse_all(queue);
    stdin_pipe_free(queue->pipe);
    free(queue);
}

static struct feed *add(struct stdin_queue *queue, bool then_close)
{
    struct feed *feed = xmalloc(sizeof(*feed));

    *feed = (struct feed){queue, .then_close = then_close};
    list_append(&queue->feeds, &feed->link);
    return feed;
}

void stdin_queue_preload(struct stdin_queue *queue, struct buffer *data, size_t *budget,
                         bool then_close)
{
    struct feed *feed = add(queue, then_close);

    feed->data = TAKE_LEAVING(*data, (struct buffer){0});
    feed->budget = budget;
    feed->ended = true;
    flush(queue);
}

static void on_data(void *context, struct bytes data)
{
    struct feed *feed = context;

    buffer_append(&feed->data, data.data, data.size);
    flush(feed->queue);
}

static void on_end(void *context)
{
    struct feed *feed = context;

    feed->ended = true;
    flush(feed->queue);
}

static void on_cancel(void *context, uint64_t grace)
{
    struct feed *feed = context;
    struct stdin_queue *queue = feed->queue;
    AUTO_BUFFER struct buffer failure = {0};

    (void)grace;
    failure_set_cancelled(&failure);
    finish(feed, buffer_bytes(&failure));
    flush(queue);
}

void stdin_queue_serve(struct stdin_queue *queue, struct stream *stream, bool then_close)
{
    static const struct stream_handler handler = {NULL, on_data, on_end, on_cancel};

    if (!queue || !stdin_pipe_is_open(queue->pipe)) {
        stream_fail(stream, FAILURE_NOT_FOUND, CLOSED);
        return;
    }

    struct feed *feed = add(queue, then_close);
    feed->stream = stream;
    stream_attach(stream, &handler, feed);
}
