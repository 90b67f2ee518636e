#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "protocol/memory.h"
#include "protocol/message.h"

#define TEXT(literal) ((struct bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
#define FALLBACK 77

static void a_message_has_the_layout_that_running_guests_expect(void **state)
{
    struct bytes expected = TEXT("\x03\x00\x08\x00\x00\x00\x02\x01\x00\x00\x00\x00\x00\x00"
                                 "\x07\x00\x03\x00\x00\x00/x\x00");
    AUTO_BUFFER struct buffer message = {0};

    (void)state;
    message_put_number(&message, FIELD_OPERATION, 0x0102);
    message_put_string(&message, FIELD_PATH, "/x");
    assert_int_equal(message.size, expected.size);
    assert_memory_equal(message.data, expected.data, expected.size);
}

static void fields_are_found_by_tag_and_absent_ones_give_the_fallback(void **state)
{
    AUTO_BUFFER struct buffer message = {0};

    (void)state;
    message_put_bytes(&message, (enum field)999, TEXT("from a newer version"));
    message_put_number(&message, FIELD_SIZE, UINT64_MAX);
    message_put_number(&message, FIELD_OFFSET, 0);
    message_put_string(&message, FIELD_CWD, "");
    message_put_string(&message, FIELD_USER, NULL);

    struct bytes fields = buffer_bytes(&message);
    assert_int_equal(message_number(fields, FIELD_SIZE, FALLBACK), UINT64_MAX);
    assert_int_equal(message_number(fields, FIELD_OFFSET, FALLBACK), 0);
    assert_int_equal(message_number(fields, FIELD_LENGTH, FALLBACK), FALLBACK);
    assert_string_equal(message_string(fields, FIELD_CWD), "");
    assert_false(message_has(fields, FIELD_USER));
    assert_null(message_string((struct bytes){0}, FIELD_USER));
}

static void a_list_keeps_its_order_among_other_fields(void **state)
{
    static const char *const arguments[] = {"echo", "", "\xff two words"};
    AUTO_BUFFER struct buffer message = {0};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        message_put_string(&message, FIELD_ARGUMENT, arguments[i]);
        message_put_string(&message, FIELD_VARIABLE, "A=1");
    }

    struct bytes cursor = buffer_bytes(&message);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        assert_string_equal(message_next_string(&cursor, FIELD_ARGUMENT), arguments[i]);
    assert_null(message_next_string(&cursor, FIELD_ARGUMENT));
}

static void a_field_of_the_wrong_shape_is_absent(void **state)
{
    const struct bytes values[] = {TEXT(""), TEXT("1234567"), TEXT("123456789"), TEXT("a\0b")};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        AUTO_BUFFER struct buffer message = {0};

        message_put_bytes(&message, FIELD_PATH, values[i]);
        assert_null(message_string(buffer_bytes(&message), FIELD_PATH));
        assert_int_equal(message_number(buffer_bytes(&message), FIELD_PATH, FALLBACK), FALLBACK);
    }
}

static void a_message_that_is_cut_keeps_only_its_whole_fields(void **state)
{
    AUTO_BUFFER struct buffer message = {0};

    (void)state;
    message_put_number(&message, FIELD_SIZE, 5);

    size_t first_size = message.size;
    message_put_string(&message, FIELD_PATH, "/some/path");
    for (size_t size = 0; size < message.size; size++) {
        /* A copy of just that size, so that ASan sees a read past it. */
        AUTO_FREE uint8_t *copy = xmalloc(size);
        struct bytes cut = {memcpy(copy, message.data, size), size};

        assert_int_equal(message_number(cut, FIELD_SIZE, FALLBACK),
                         size >= first_size ? 5 : FALLBACK);
        assert_false(message_has(cut, FIELD_PATH));
    }
}

static void a_length_past_the_end_is_not_followed(void **state)
{
    (void)state;
    assert_null(message_string(TEXT("\x07\x00\xff\xff\xff\xff/x\x00"), FIELD_PATH));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_has_the_layout_that_running_guests_expect),
        cmocka_unit_test(fields_are_found_by_tag_and_absent_ones_give_the_fallback),
        cmocka_unit_test(a_list_keeps_its_order_among_other_fields),
        cmocka_unit_test(a_field_of_the_wrong_shape_is_absent),
        cmocka_unit_test(a_message_that_is_cut_keeps_only_its_whole_fields),
        cmocka_unit_test(a_length_past_the_end_is_not_followed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
