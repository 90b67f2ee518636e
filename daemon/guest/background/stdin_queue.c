#include "daemon/guest/background/stdin_queue.h"

#include <stdlib.h>

#include "daemon/guest/base/failure.h"
#include "daemon/guest/io/stdin_pipe.h"

struct feeder {
    struct inlet *inlet;
    struct list feeds;
};

struct feed {
    struct feeder *feeder;
    struct list link;
    struct stream *stream; /* NULL for the preloaded one, which has a `budget` */
    size_t *budget;
    struct buffer queue;
    size_t written; /* of the queue */
    bool ended;
    bool then_close;
};

static void finish(struct feed *feed, struct bytes result)
{
    if (feed->stream)
        stream_finish(feed->stream, result);
    else
        *feed->budget += feed->queue.size;
    list_remove(&feed->link);
    buffer_clear(&feed->queue);
    free(feed);
}

static void explain_closed(struct buffer *failure)
{
    failure_set(failure, FAILURE_NOT_FOUND,
                "that process takes no more input: it has ended, its input was closed, or it was "
                "spawned without `stream_input` or `tty`");
}

static void refuse_all(struct feeder *feeder)
{
    AUTO_BUFFER struct buffer failure = {0};

    explain_closed(&failure);
    LIST_FOREACH(feed, &feeder->feeds, struct feed, link)
        finish(feed, buffer_bytes(&failure));
}

/* True once all that has come so far is written. */
static bool write_queue(struct feed *feed)
{
    struct bytes rest = buffer_bytes(&feed->queue);

    bytes_take(&rest, feed->written);
    for (size_t size; (size = inlet_write(feed->feeder->inlet, rest)) > 0;) {
        bytes_take(&rest, size);
        feed->written += size;
    }
    if (rest.size > 0 || !feed->stream)
        return rest.size == 0;
    /* Only now, so that the credit bounds the queue. */
    stream_credit(feed->stream, feed->written);
    feed->queue.size = feed->written = 0;
    return true;
}

static void flush(void *context)
{
    struct feeder *feeder = context;

    LIST_FOREACH(feed, &feeder->feeds, struct feed, link) {
        if (!inlet_is_open(feeder->inlet) || !write_queue(feed) || !feed->ended)
            break;
        if (feed->then_close)
            inlet_end(feeder->inlet);
        finish(feed, (struct bytes){0});
    }
    if (!inlet_is_open(feeder->inlet))
        refuse_all(feeder);
}

struct feeder *feeder_new(struct loop *loop, struct terminal *terminal, int *far_end)
{
    struct feeder *feeder = xmalloc(sizeof(*feeder));

    list_init(&feeder->feeds);
    feeder->inlet = inlet_new(loop, terminal, flush, feeder, far_end);
    if (feeder->inlet)
        return feeder;
    free(feeder);
    return NULL;
}

void feeder_free(struct feeder *feeder)
{
    if (!feeder)
        return;
    refuse_all(feeder);
    inlet_free(feeder->inlet);
    free(feeder);
}

static struct feed *add(struct feeder *feeder, bool then_close)
{
    struct feed *feed = xmalloc(sizeof(*feed));

    *feed = (struct feed){feeder, .then_close = then_close};
    list_append(&feeder->feeds, &feed->link);
    return feed;
}

void feeder_preload(struct feeder *feeder, struct buffer *data, size_t *budget, bool then_close)
{
    struct feed *feed = add(feeder, then_close);

    feed->queue = TAKE_LEAVING(*data, (struct buffer){0});
    feed->budget = budget;
    feed->ended = true;
    flush(feeder);
}

static void on_data(void *context, struct bytes data)
{
    struct feed *feed = context;

    buffer_append(&feed->queue, data.data, data.size);
    flush(feed->feeder);
}

static void on_end(void *context)
{
    struct feed *feed = context;

    feed->ended = true;
    flush(feed->feeder);
}

static void on_cancel(void *context, uint64_t grace)
{
    struct feed *feed = context;
    struct feeder *feeder = feed->feeder;
    AUTO_BUFFER struct buffer failure = {0};

    (void)grace;
    failure_set_cancelled(&failure);
    finish(feed, buffer_bytes(&failure));
    flush(feeder);
}

void feeder_serve(struct feeder *feeder, struct stream *stream, bool then_close)
{
    static const struct stream_handler handler = {NULL, on_data, on_end, on_cancel};
    AUTO_BUFFER struct buffer failure = {0};

    if (!feeder || !inlet_is_open(feeder->inlet)) {
        explain_closed(&failure);
        stream_finish(stream, buffer_bytes(&failure));
        return;
    }

    struct feed *feed = add(feeder, then_close);
    feed->stream = stream;
    stream_attach(stream, &handler, feed);
}
