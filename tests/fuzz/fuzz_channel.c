/*
 * The daemon's channel, on a link that this file stands in for. The input is a script of what the
 * guest and the streams' owners do, four bytes a step: an action, a stream, an amount and a spare.
 *
 * A guest within its rights must keep its channel and have every byte delivered. One that plainly
 * oversteps must lose it. The daemon must keep to the window and to its credit either way.
 */
#include <string.h>
#include <sys/param.h>

#include "daemon/container/channel.h"
#include "protocol/frame.h"
#include "protocol/message.h"
#include "tests/fuzz/harness.h"

#define STEP_SIZE 4
#define MAX_STEPS 128
#define SLOT_COUNT 8

enum verdict {
    LAWFUL,
    FAULTY,
    DOUBTFUL, /* it depends on what the daemon has granted, but not yet sent */
};

/* One stream. Slots are not used twice, so each one's id is its index plus 1. */
struct slot {
    struct byte_stream *link;
    struct stream *stream; /* NULL once its owner has let go */
    bool open;
    bool cancelled;
    int64_t guest_credit;
    int64_t daemon_credit;
    size_t written;
    size_t sent;
    size_t delivered;
    size_t result_size;
};

struct byte_stream {
    const struct byte_stream_handler *handler;
    void *context;
    struct event_base *base;
    struct channel *channel;
    struct frame_reader reader;
    size_t unacknowledged;
    bool greeted;
    bool ended;
    struct slot slots[SLOT_COUNT];
    size_t opened;
};

static const uint8_t zeros[FRAME_STREAM_CREDIT];

/* In place of libevent's: with a fixed marker, an input takes the same course each time. */
void evutil_secure_rng_get_bytes(void *buf, size_t n)
{
    memset(buf, 'm', n);
}

/* What the guest hears. */

static void hear_frame(struct byte_stream *link, const struct frame *frame)
{
    uint32_t count;

    if (frame->type == FRAME_HELLO) {
        link->reader.marker = message_number(frame->payload, FIELD_MARKER, 0);
        link->unacknowledged -= frame->payload.size + FRAME_OVERHEAD;
        return;
    }
    REQUIRE(frame->stream >= 1 && frame->stream <= link->opened);

    struct slot *slot = &link->slots[frame->stream - 1];

    if (frame->type == FRAME_DATA) {
        slot->daemon_credit -= (int64_t)frame->payload.size;
        REQUIRE(slot->daemon_credit >= 0);
    } else if (frame->type == FRAME_CREDIT) {
        REQUIRE(frame_count(frame, &count));
        slot->guest_credit += count;
        REQUIRE(slot->guest_credit <= (int64_t)FRAME_STREAM_CREDIT);
    }
}

void byte_stream_write(struct byte_stream *stream, struct bytes bytes)
{
    stream->unacknowledged += bytes.size;
    for (struct frame frame; frame_reader_next(&stream->reader, &bytes, &frame);)
        hear_frame(stream, &frame);
    REQUIRE(stream->reader.skipped == 0 && stream->unacknowledged <= FRAME_INPUT_WINDOW);
}

void byte_stream_start(struct byte_stream *stream, const struct byte_stream_handler *handler,
                       void *context)
{
    stream->handler = handler;
    stream->context = context;
}

void byte_stream_free(struct byte_stream *stream)
{
    frame_reader_clear(&stream->reader);
}

/* What the owners hear. */

static void on_greeted(void *context)
{
    struct byte_stream *link = context;

    REQUIRE(!link->greeted);
    link->greeted = true;
}

static void on_ended(void *context, enum channel_end how, const char *detail)
{
    struct byte_stream *link = context;

    REQUIRE(!link->ended && how == CHANNEL_FAULTY && *detail);
    link->ended = true;
}

static void on_data(void *context, bool is_stderr, struct bytes bytes)
{
    struct slot *slot = context;

    (void)is_stderr;
    REQUIRE(slot->stream && !slot->link->ended);
    slot->delivered += bytes.size;
}

static void on_writable(void *context)
{
    struct slot *slot = context;

    REQUIRE(slot->stream && !slot->link->ended && stream_room(slot->stream) > 0);
}

static void on_finished(void *context, struct bytes result)
{
    struct slot *slot = context;

    REQUIRE(slot->stream && !slot->link->ended);
    REQUIRE(result.size == slot->result_size && slot->delivered == slot->sent);
    stream_free(TAKE(slot->stream));
}

/* What the guest does. */

static void say(struct byte_stream *link, struct bytes bytes, enum verdict verdict)
{
    struct pieces pieces = harness_cut(bytes);

    for (struct bytes piece; harness_next_piece(&pieces, &piece);)
        link->handler->received(link->context, piece);
    REQUIRE(verdict == DOUBTFUL || link->ended == (verdict == FAULTY));
}

static uint32_t id_of(const struct slot *slot)
{
    return (uint32_t)(slot - slot->link->slots) + 1;
}

static void say_bytes(struct slot *slot, enum frame_type type, size_t size, enum verdict verdict)
{
    AUTO_BUFFER struct buffer out = {0};

    frame_append(&out, slot->link->reader.marker, id_of(slot), type, (struct bytes){zeros, size});
    say(slot->link, buffer_bytes(&out), slot->open ? verdict : FAULTY);
}

static void say_count(struct byte_stream *link, uint32_t id, enum frame_type type, size_t count,
                      bool lawful)
{
    AUTO_BUFFER struct buffer out = {0};

    frame_append_count(&out, link->reader.marker, id, type, (uint32_t)count);
    say(link, buffer_bytes(&out), lawful ? LAWFUL : FAULTY);
}

static void say_welcome(struct byte_stream *link)
{
    AUTO_BUFFER struct buffer message = {0};
    AUTO_BUFFER struct buffer out = {0};

    message_put_number(&message, FIELD_VERSION, GUEST_VERSION);
    frame_append(&out, link->reader.marker, 0, FRAME_WELCOME, buffer_bytes(&message));
    say(link, buffer_bytes(&out), LAWFUL);
    REQUIRE(link->greeted);
}

static void say_data(struct slot *slot, enum frame_type type, size_t amount)
{
    do {
        size_t size = MIN(amount, FRAME_MAX_PAYLOAD);
        /* With the window open, all the credit that was granted has arrived. */
        enum verdict excess = slot->link->unacknowledged < FRAME_INPUT_WINDOW ? FAULTY : DOUBTFUL;

        amount -= size;
        slot->sent += size;
        slot->guest_credit -= (int64_t)size;
        say_bytes(slot, type, size, slot->guest_credit >= 0 ? LAWFUL : excess);
        event_base_loop(slot->link->base, EVLOOP_NONBLOCK);
    } while (amount > 0 && !slot->link->ended);
    REQUIRE(slot->link->ended || !slot->stream || slot->delivered == slot->sent);
}

static void say_result(struct slot *slot, enum frame_type type, size_t size)
{
    size_t unfinished = 0;

    slot->result_size += size;
    for (size_t i = 0; i < SLOT_COUNT; i++)
        unfinished += slot->link->slots[i].result_size;
    say_bytes(slot, type, size, unfinished <= GUEST_MAX_RESULT ? LAWFUL : FAULTY);
    if (type == FRAME_RESULT && !slot->link->ended) {
        REQUIRE(!slot->stream);
        slot->open = false;
        slot->result_size = 0;
    }
}

static void say_credit(struct slot *slot, size_t count)
{
    bool lawful = slot->open && count <= slot->written;

    slot->written -= MIN(count, slot->written);
    slot->daemon_credit += (int64_t)count;
    say_count(slot->link, id_of(slot), FRAME_CREDIT, count, lawful);
}

static void say_acknowledgement(struct byte_stream *link, size_t count)
{
    bool lawful = count <= link->unacknowledged;

    link->unacknowledged -= MIN(count, link->unacknowledged);
    say_count(link, 0, FRAME_ACK, count, lawful);
}

static void act_as_guest(struct slot *slot, uint8_t action, size_t amount)
{
    if (action == 'D' || action == 'E')
        say_data(slot, action == 'D' ? FRAME_DATA : FRAME_STDERR, amount);
    else if (action == 'P' || action == 'R')
        say_result(slot, action == 'P' ? FRAME_PART : FRAME_RESULT, amount);
    else if (action == 'C')
        say_credit(slot, amount);
    else if (action == 'A')
        say_acknowledgement(slot->link, amount);
    else if (action == 'S')
        say_bytes(slot, FRAME_STOPPED, 0, slot->cancelled ? LAWFUL : FAULTY);
    else if (action == 'W')
        say_welcome(slot->link);
    else if (action == 'X')
        say_bytes(slot, FRAME_CANCEL, 0, FAULTY);
    else if (action == 'G')
        say(slot->link, (struct bytes){zeros, FRAME_HEADER_SIZE}, FAULTY);
}

/* What the owners do. */

static void open_stream(struct byte_stream *link, size_t size)
{
    static const struct stream_handler handler = {on_data, on_writable, on_finished};
    struct slot *slot = &link->slots[link->opened++];

    slot->open = true;
    slot->guest_credit = slot->daemon_credit = FRAME_STREAM_CREDIT;
    slot->stream = stream_open(link->channel, (struct bytes){zeros, size}, &handler, slot);
    REQUIRE(slot->stream);
}

static void act_as_owner(struct slot *slot, uint8_t action, size_t amount)
{
    if (action == 'w') {
        size_t room = stream_room(slot->stream);
        struct bytes input = {zeros, MIN(amount, room)};

        slot->written += input.size;
        stream_write(slot->stream, input);
    } else if (action == 'e') {
        stream_end_input(slot->stream);
    } else if (action == 'p') {
        stream_set_paused(slot->stream, amount > 0);
    } else if (action == 'c') {
        slot->cancelled = stream_cancel(slot->stream);
    } else if (action == 'f') {
        slot->cancelled = true;
        stream_free(TAKE(slot->stream));
    }
}

static void take_step(struct byte_stream *link, const uint8_t *step)
{
    static const size_t amounts[] = {
        0,
        1,
        100,
        FRAME_ACK_STEP,
        FRAME_MAX_PAYLOAD,
        FRAME_MAX_PAYLOAD + 1,
        FRAME_INPUT_WINDOW,
        FRAME_STREAM_CREDIT,
    };
    struct slot *slot = &link->slots[step[1] % SLOT_COUNT];
    size_t amount = amounts[step[2] % COUNT_OF(amounts)];

    if (step[0] == 'o' && link->opened < SLOT_COUNT)
        open_stream(link, amount);
    if (slot->stream)
        act_as_owner(slot, step[0], amount);
    act_as_guest(slot, step[0], amount);
    event_base_loop(link->base, EVLOOP_NONBLOCK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct channel_handler handler = {on_greeted, on_ended};
    struct byte_stream link = {.base = xcheck(event_base_new())};

    for (size_t i = 0; i < SLOT_COUNT; i++)
        link.slots[i].link = &link;
    link.channel = channel_new(link.base, (struct backend_link){&link}, false, &handler, &link);
    /* No timer may end the channel, however slow the machine is. */
    channel_set_frozen(link.channel, true);
    event_base_loop(link.base, EVLOOP_NONBLOCK);
    say_welcome(&link);
    for (size_t i = 0; i < MIN(size / STEP_SIZE, MAX_STEPS) && !link.ended; i++)
        take_step(&link, data + i * STEP_SIZE);

    channel_free(link.channel);
    for (size_t i = 0; i < SLOT_COUNT; i++)
        stream_free(link.slots[i].stream);
    event_base_free(link.base);
    return 0;
}
