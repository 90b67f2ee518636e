/* A guest's bytes, through the frame reader and the readers of messages. */
#include <string.h>

#include "protocol/frame.h"
#include "protocol/message.h"
#include "tests/fuzz/harness.h"

/* On the wire this reads "<marker>". */
#define MARKER UINT64_C(0x3e72656b72616d3c)

static bool is_inside(const void *data, size_t size, struct bytes whole)
{
    const uint8_t *start = data;

    return start >= whole.data && start + size <= whole.data + whole.size;
}

static void check_field(struct bytes message, enum field field)
{
    struct bytes cursor = message;
    bool found = false;

    for (struct bytes value; message_next_bytes(&cursor, field, &value); found = true) {
        AUTO_BUFFER struct buffer again = {0};

        REQUIRE(is_inside(value.data, value.size, message));
        message_put_bytes(&again, field, value);
        REQUIRE(memmem(message.data, message.size, again.data, again.size));
    }
    REQUIRE(found == message_has(message, field));
    REQUIRE(found || (message_number(message, field, 1) == 1 && !message_string(message, field)));
    REQUIRE(message_number(message, field, 0) == message_number(message, field, 1) ||
            message_number(message, field, 2) == 2);
    cursor = message;
    for (const char *text; (text = message_next_string(&cursor, field));)
        REQUIRE(is_inside(text, strlen(text) + 1, message));
}

/* Appends the frames that it finds to `found`, encoded anew. */
static void read_frames(struct frame_reader *reader, struct bytes input, struct buffer *found)
{
    for (struct frame frame; frame_reader_next(reader, &input, &frame);) {
        REQUIRE(frame.marker == (frame.type == FRAME_HELLO ? FRAME_HELLO_MARKER : MARKER));
        REQUIRE(frame.payload.size <= FRAME_MAX_PAYLOAD);
        check_field(frame.payload, FIELD_MARKER);
        check_field(frame.payload, FIELD_VERSION);
        frame_append(found, frame.marker, frame.stream, frame.type, frame.payload);
    }
    REQUIRE(input.size == 0 && reader->pending.size < FRAME_MAX_PAYLOAD + FRAME_OVERHEAD);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {data, size};
    struct pieces pieces = harness_cut(input);
    struct frame_reader whole = {.marker = MARKER};
    struct frame_reader split = {.marker = MARKER};
    AUTO_BUFFER struct buffer from_whole = {0};
    AUTO_BUFFER struct buffer from_split = {0};

    read_frames(&whole, input, &from_whole);
    for (struct bytes piece; harness_next_piece(&pieces, &piece);)
        read_frames(&split, piece, &from_split);

    REQUIRE(harness_same_bytes(buffer_bytes(&from_whole), buffer_bytes(&from_split)));
    REQUIRE(whole.skipped == split.skipped);
    REQUIRE(from_whole.size + whole.skipped + whole.pending.size == size);
    REQUIRE(whole.skipped > 0 ||
            harness_same_bytes(buffer_bytes(&from_whole), (struct bytes){data, from_whole.size}));
    check_field(input, FIELD_VERSION);
    frame_reader_clear(&whole);
    frame_reader_clear(&split);
    return 0;
}
