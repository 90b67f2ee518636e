#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "protocol/frame.h"
#include "protocol/memory.h"

#define MARKER UINT64_C(0x1122334455667788)
#define OLD_MARKER UINT64_C(0x0102030405060708)
#define TEXT(literal) ((struct bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

/* What a reader found: each frame's type, and all the payloads in a row. */
struct found {
    struct buffer types;
    struct buffer payloads;
    uint64_t skipped;
};

#define AUTO_FOUND __attribute__((cleanup(found_clear)))

static void found_clear(struct found *found)
{
    buffer_clear(&found->types);
    buffer_clear(&found->payloads);
}

/* Each piece is freed once it is read, so that ASan sees any use of it after that. */
static struct found read_in_pieces(uint64_t marker, struct bytes wire, size_t piece_size)
{
    struct frame_reader reader = {.marker = marker};
    struct found found = {0};
    struct frame frame;

    while (wire.size > 0) {
        struct bytes piece = bytes_take(&wire, piece_size);
        AUTO_FREE uint8_t *copy = xmalloc(piece.size);

        piece.data = memcpy(copy, piece.data, piece.size);
        while (frame_reader_next(&reader, &piece, &frame)) {
            buffer_append(&found.types, &frame.type, 1);
            buffer_append(&found.payloads, frame.payload.data, frame.payload.size);
        }
        assert_int_equal(piece.size, 0);
    }
    found.skipped = reader.skipped;
    frame_reader_clear(&reader);
    return found;
}

static void assert_holds(const struct buffer *buffer, struct bytes expected)
{
    assert_int_equal(buffer->size, expected.size);
    assert_memory_equal(buffer->data, expected.data, expected.size);
}

static void append_zeros(struct buffer *buffer, size_t size)
{
    memset(buffer_reserve(buffer, size), 0, size);
    buffer->size += size;
}

static void a_frame_has_the_layout_that_running_guests_expect(void **state)
{
    AUTO_BUFFER struct buffer wire = {0};

    (void)state;
    frame_append(&wire, MARKER, 0x0a0b0c0d, FRAME_DATA, TEXT("hi"));
    assert_holds(&wire, TEXT("\x88\x77\x66\x55\x44\x33\x22\x11"
                             "\x0d\x0c\x0b\x0a\x02\x00\x00\x07"
                             "hi\x88\x77\x66\x55\x44\x33\x22\x11"));
}

static void frames_are_the_same_however_the_bytes_are_split(void **state)
{
    AUTO_BUFFER struct buffer wire = {0};

    (void)state;
    frame_append(&wire, MARKER, 1, FRAME_DATA, TEXT("one"));
    frame_append(&wire, MARKER, 1, FRAME_END, TEXT(""));
    frame_append(&wire, MARKER, 2, FRAME_STDERR, TEXT("t\0wo"));
    for (size_t piece_size = 1; piece_size <= wire.size; piece_size++) {
        AUTO_FOUND struct found found = read_in_pieces(MARKER, buffer_bytes(&wire), piece_size);

        assert_holds(&found.types, TEXT("\x07\x09\x08"));
        assert_holds(&found.payloads, TEXT("onet\0wo"));
        assert_int_equal(found.skipped, 0);
    }
}

static void a_long_payload_goes_in_parts(void **state)
{
    const struct {
        size_t size;
        struct bytes types;
    } cases[] = {
        {FRAME_MAX_PAYLOAD, TEXT("\x05")},
        {FRAME_MAX_PAYLOAD + 1, TEXT("\x04\x05")},
        {3 * FRAME_MAX_PAYLOAD, TEXT("\x04\x04\x05")},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer payload = {0};
        AUTO_BUFFER struct buffer wire = {0};

        while (payload.size < cases[i].size)
            buffer_append(&payload, &(uint8_t){payload.size % 251}, 1);
        frame_append(&wire, MARKER, 1, FRAME_REQUEST, buffer_bytes(&payload));

        AUTO_FOUND struct found found = read_in_pieces(MARKER, buffer_bytes(&wire), 5000);
        assert_holds(&found.types, cases[i].types);
        assert_holds(&found.payloads, buffer_bytes(&payload));
    }
}

static void a_count_is_exactly_four_bytes(void **state)
{
    AUTO_BUFFER struct buffer wire = {0};
    struct frame_reader reader = {.marker = MARKER};
    struct frame frame;
    uint32_t count = 0;

    (void)state;
    frame_append_count(&wire, MARKER, UINT32_MAX, FRAME_CREDIT, 0xfedcba98);

    struct bytes input = buffer_bytes(&wire);
    assert_true(frame_reader_next(&reader, &input, &frame));
    assert_int_equal(frame.stream, UINT32_MAX);
    assert_true(frame_count(&frame, &count));
    assert_int_equal(count, 0xfedcba98);
    assert_false(frame_count(&(struct frame){.payload = TEXT("123")}, &count));
    assert_false(frame_count(&(struct frame){.payload = TEXT("12345")}, &count));
}

static void noise_and_another_attachs_frames_are_skipped_and_counted(void **state)
{
    AUTO_BUFFER struct buffer wire = {0};

    (void)state;
    buffer_append(&wire, "noise", 5);
    frame_append(&wire, OLD_MARKER, 1, FRAME_DATA, TEXT("old"));

    size_t junk = wire.size;
    frame_append(&wire, MARKER, 1, FRAME_DATA, TEXT("new"));
    for (size_t piece_size = 1; piece_size <= wire.size; piece_size++) {
        AUTO_FOUND struct found found = read_in_pieces(MARKER, buffer_bytes(&wire), piece_size);

        assert_holds(&found.payloads, TEXT("new"));
        assert_int_equal(found.skipped, junk);
    }
}

static void a_reader_without_a_marker_finds_only_a_greeting(void **state)
{
    AUTO_BUFFER struct buffer wire = {0};

    (void)state;
    append_zeros(&wire, 100);
    frame_append(&wire, MARKER, 0, FRAME_HELLO, TEXT("wrong marker"));
    frame_append(&wire, FRAME_HELLO_MARKER, 1, FRAME_DATA, TEXT("wrong type"));
    frame_append(&wire, FRAME_HELLO_MARKER, 0, FRAME_HELLO, TEXT("hello"));

    AUTO_FOUND struct found found = read_in_pieces(0, buffer_bytes(&wire), SIZE_MAX);
    assert_holds(&found.types, TEXT("\x01"));
    assert_holds(&found.payloads, TEXT("hello"));
}

static void padding_gets_a_greeting_past_a_frame_that_was_cut_anywhere(void **state)
{
    static const size_t cuts[] = {1, 8, 13, 14, 15, 16, 17, 1000, FRAME_MAX_PAYLOAD + 23};
    AUTO_BUFFER struct buffer payload = {0};

    (void)state;
    append_zeros(&payload, FRAME_MAX_PAYLOAD);
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        AUTO_BUFFER struct buffer wire = {0};

        frame_append(&wire, OLD_MARKER, 1, FRAME_DATA, buffer_bytes(&payload));
        wire.size = cuts[i];
        append_zeros(&wire, FRAME_MAX_PAYLOAD + FRAME_OVERHEAD);
        frame_append(&wire, FRAME_HELLO_MARKER, 0, FRAME_HELLO, TEXT("hello"));

        AUTO_FOUND struct found found = read_in_pieces(OLD_MARKER, buffer_bytes(&wire), 4096);
        assert_holds(&found.payloads, TEXT("hello"));
    }
}

static void a_greeting_in_the_payload_of_a_cut_frame_is_not_believed(void **state)
{
    AUTO_BUFFER struct buffer forged = {0};
    AUTO_BUFFER struct buffer wire = {0};

    (void)state;
    frame_append(&forged, FRAME_HELLO_MARKER, 0, FRAME_HELLO, TEXT("forged"));
    frame_append(&wire, MARKER, 1, FRAME_DATA, buffer_bytes(&forged));
    wire.size -= FRAME_TRAILER_SIZE;
    append_zeros(&wire, 100);

    AUTO_FOUND struct found found = read_in_pieces(MARKER, buffer_bytes(&wire), SIZE_MAX);
    assert_int_equal(found.types.size, 0);
}

static void a_header_that_claims_too_much_does_not_hide_the_next_frame(void **state)
{
    AUTO_BUFFER struct buffer wire = {0};

    (void)state;
    append_zeros(&wire, FRAME_MAX_PAYLOAD + 1 + FRAME_OVERHEAD);
    frame_seal(wire.data, MARKER, 1, FRAME_DATA, FRAME_MAX_PAYLOAD + 1);
    wire.size = FRAME_HEADER_SIZE;
    frame_append(&wire, MARKER, 1, FRAME_DATA, TEXT("next"));

    AUTO_FOUND struct found found = read_in_pieces(MARKER, buffer_bytes(&wire), SIZE_MAX);
    assert_holds(&found.payloads, TEXT("next"));
    assert_int_equal(found.skipped, FRAME_HEADER_SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_has_the_layout_that_running_guests_expect),
        cmocka_unit_test(frames_are_the_same_however_the_bytes_are_split),
        cmocka_unit_test(a_long_payload_goes_in_parts),
        cmocka_unit_test(a_count_is_exactly_four_bytes),
        cmocka_unit_test(noise_and_another_attachs_frames_are_skipped_and_counted),
        cmocka_unit_test(a_reader_without_a_marker_finds_only_a_greeting),
        cmocka_unit_test(padding_gets_a_greeting_past_a_frame_that_was_cut_anywhere),
        cmocka_unit_test(a_greeting_in_the_payload_of_a_cut_frame_is_not_believed),
        cmocka_unit_test(a_header_that_claims_too_much_does_not_hide_the_next_frame),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
