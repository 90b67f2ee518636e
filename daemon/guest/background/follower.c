#include "daemon/guest/background/follower.h"

#include <stdlib.h>
#include <sys/param.h>

#include "protocol/utf8.h"

#define LONGEST_UNFINISHED 3

/* What is to be sent of one stream. */
struct span {
    const struct output_buffer *output; /* or NULL */
    enum frame_type type;
    uint64_t offset;
    uint64_t end;
};

struct follower {
    struct background *process;
    struct watcher watcher;
    bool waits;
    bool until_output;
    bool is_streamed;
    bool is_text;
    bool is_brief;
    bool cancelled;

    bool closing;     /* the spans' ends are final */
    bool was_running; /* at that moment */
    struct span spans[BACKGROUND_OUTPUTS];
    uint64_t dropped;
};

static uint64_t end_of_whole_characters(const struct output_buffer *output)
{
    uint64_t total = output_buffer_total(output);
    size_t size = (size_t)MIN(total - output_buffer_first(output), LONGEST_UNFINISHED);
    uint8_t last[LONGEST_UNFINISHED] = {0};

    output_buffer_copy(output, total - size, last, size);
    return total - utf8_unfinished_suffix(last, size);
}

static bool is_inside_character(const struct output_buffer *output, uint64_t offset)
{
    uint8_t byte = 0;

    if (offset < output_buffer_total(output))
        output_buffer_copy(output, offset, &byte, 1);
    return (byte & 0xc0) == 0x80;
}

/* Moves the span over what the output buffer now holds. */
static void update(struct follower *follower, struct span *span)
{
    uint64_t first = output_buffer_first(span->output);
    uint64_t total = output_buffer_total(span->output);

    /* A lossless process can end with more than one answer holds. */
    if (!follower->is_streamed && total - first > GUEST_KEPT_OUTPUT)
        first = total - GUEST_KEPT_OUTPUT;
    if (span->offset < first) {
        for (int i = 0; follower->is_text && i < LONGEST_UNFINISHED; i++)
            first += is_inside_character(span->output, first);
        follower->dropped += first - span->offset;
        span->offset = first;
    }
    span->end =
        follower->is_text && follower->was_running ? end_of_whole_characters(span->output) : total;
}

/* False if the stream has no room. */
static bool send_span(struct stream *stream, struct span *span)
{
    /* Where the process has overtaken it, the gap is left for the next update to count. */
    while (span->offset < span->end && span->offset >= output_buffer_first(span->output)) {
        size_t room = stream_room(stream);
        size_t size = (size_t)MIN(room, span->end - span->offset);

        if (size == 0)
            return false;
        output_buffer_copy(span->output, span->offset, stream_reserve(stream, size), size);
        stream_commit(stream, span->type, size);
        span->offset += size;
    }
    return true;
}

/* What it sends once it is cancelled or cut off may reach nobody. */
static void report_progress(struct follower *follower)
{
    struct background *process = follower->process;

    for (size_t i = 0; follower->watcher.sets_pace && i < BACKGROUND_OUTPUTS; i++) {
        follower->watcher.offsets[i] = follower->spans[i].offset;
        process->streamed[i] = MAX(process->streamed[i], follower->spans[i].offset);
    }
    if (follower->is_streamed)
        background_keep_pace(process);
}

static void let_go(void *context)
{
    struct follower *follower = context;

    follower->watcher.sets_pace = false;
    report_progress(follower);
}

/* Otherwise a run of such processes would hold much of the sandbox's memory for nobody. */
static void forget_delivered_output(struct background *process)
{
    if (process->is_lossless && list_empty(&process->watchers))
        for (size_t i = 0; i < BACKGROUND_OUTPUTS; i++)
            output_buffer_forget(process->outputs[i]);
}

static void finish(struct follower *follower)
{
    const struct buffer *ending = &follower->process->result;
    AUTO_BUFFER struct buffer result = {0};

    message_put_number(&result, FIELD_STDOUT_BYTES, follower->spans[0].offset);
    message_put_number(&result, FIELD_STDERR_BYTES, follower->spans[1].offset);
    message_put_number(&result, FIELD_DROPPED, follower->dropped);
    if (follower->was_running)
        message_put_number(&result, FIELD_RUNNING, 1);
    else
        buffer_append(&result, ending->data, ending->size);
    if (follower->is_brief && !follower->was_running && !follower->cancelled)
        buffer_clear(&follower->process->note);
    stream_finish(follower->watcher.stream, buffer_bytes(&result));
    list_remove(&follower->watcher.link);
    if (follower->watcher.sets_pace && !follower->was_running)
        forget_delivered_output(follower->process);
    let_go(follower);
    free(follower);
}

static bool has_news(const struct follower *follower)
{
    const struct span *spans = follower->spans;

    return spans[0].offset < spans[0].end || spans[1].offset < spans[1].end;
}

static void look_again(struct follower *follower)
{
    follower->was_running = !background_has_ended(follower->process);
    follower->closing = !follower->was_running || !follower->waits || follower->cancelled;
    if (!follower->closing && !follower->watcher.live)
        return;
    for (size_t i = 0; i < BACKGROUND_OUTPUTS; i++)
        if (follower->spans[i].output && !follower->is_brief)
            update(follower, &follower->spans[i]);
    if (follower->until_output && has_news(follower))
        follower->closing = true;
}

static void advance(void *context)
{
    struct follower *follower = context;
    struct stream *stream = follower->watcher.stream;
    struct span *spans = follower->spans;

    if (!follower->closing)
        look_again(follower);

    /* They share one credit, so the shorter goes first: a flood would never let it. */
    bool second = spans[1].end - MIN(spans[1].offset, spans[1].end) <
                  spans[0].end - MIN(spans[0].offset, spans[0].end);
    bool is_sent = send_span(stream, &spans[second]) && send_span(stream, &spans[!second]);

    report_progress(follower);
    if (is_sent && follower->closing)
        finish(follower);
}

static void on_cancel(void *context, uint64_t grace)
{
    struct follower *follower = context;

    (void)grace;
    if (!follower->cancelled)
        stream_report(follower->watcher.stream, FRAME_STOPPED);
    follower->cancelled = true;
    let_go(follower);
    stream_wake(follower->watcher.stream);
}

static struct span first_span(const struct background *process, size_t index, struct bytes request)
{
    const struct output_buffer *output = process->outputs[index];
    uint64_t offset = message_number(request, index ? FIELD_STDERR_BYTES : FIELD_STDOUT_BYTES, 0);

    if (message_has(request, FIELD_UNREAD))
        offset = MAX(offset, process->streamed[index]);
    return (struct span){output, index ? FRAME_STDERR : FRAME_DATA,
                         output ? MIN(offset, output_buffer_total(output)) : 0};
}

void follower_start(struct background *process, struct stream *stream, struct bytes request)
{
    static const struct stream_handler handler = {advance, .cancel = on_cancel, .lost = let_go};
    struct follower *follower = xmalloc(sizeof(*follower));
    bool until_output = message_has(request, FIELD_UNTIL_OUTPUT);
    bool is_streamed = message_has(request, FIELD_LIVE);

    *follower = (struct follower){
        .process = process,
        .watcher = {stream, until_output || is_streamed, is_streamed},
        .is_streamed = is_streamed,
        .until_output = until_output,
        .waits = message_has(request, FIELD_WAIT),
        .is_text = message_has(request, FIELD_TEXT),
        .is_brief = message_has(request, FIELD_BRIEF),
        .spans = {first_span(process, 0, request), first_span(process, 1, request)},
    };
    list_append(&process->watchers, &follower->watcher.link);
    stream_attach(stream, &handler, follower);
    stream_wake(stream);
}
