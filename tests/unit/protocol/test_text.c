#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <string.h>

#include "protocol/error.h"
#include "protocol/text.h"
#include "protocol/utf8.h"

#define BAD UTF8_REPLACEMENT
#define LONG "0123456789012345678901234567890123456789"

static void each_maximal_invalid_sequence_becomes_one_replacement(void **state)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"é€😀\xf4\x8f\xbf\xbf", "é€😀\xf4\x8f\xbf\xbf"},
        {LONG "\xff" LONG, LONG BAD LONG},
        {"\xc0\x80", BAD BAD},
        {"\xe0\x9f\xbf", BAD BAD BAD},
        {"\xed\xa0\x80", BAD BAD BAD},
        {"\xf4\x90\x80\x80", BAD BAD BAD BAD},
        {"\xf0\x9f\x98!", BAD "!"},
        {"\xe2\x82", BAD},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *repaired = text_repair(cases[i][0]);

        assert_string_equal(repaired, cases[i][1]);
    }
}

static void only_the_valid_start_of_a_character_is_unfinished(void **state)
{
    static const struct {
        const char *text;
        size_t unfinished;
    } cases[] = {
        {"", 0},         {"a€", 0},   {"a\xc3", 1}, {"\xe2\x82", 2}, {"\xf0\x9f\x98", 3},
        {"\xed\xa0", 0}, {"\xff", 0},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(
            utf8_unfinished_suffix((const uint8_t *)cases[i].text, strlen(cases[i].text)),
            cases[i].unfinished);
}

static void a_long_sentence_keeps_both_ends_and_whole_characters(void **state)
{
    char quoted[9001] = "";

    (void)state;
    for (char *end = quoted; end < quoted + sizeof(quoted) - 1;)
        end = stpcpy(end, "€");

    AUTO_ERROR struct error *error = error_new(ERROR_INTERNAL, "cause %s remedy", quoted);
    size_t size = strlen(error->message);

    assert_in_range(size, 1000, 2048);
    assert_int_equal(utf8_valid_prefix((const uint8_t *)error->message, size), size);
    assert_memory_equal(error->message, "cause", 5);
    assert_string_equal(error->message + size - 6, "remedy");
}

static void an_error_carries_its_kind_and_fields(void **state)
{
    AUTO_ERROR struct error *error = error_param(ERROR_CAPACITY, "p", "full\xff");
    AUTO_ERROR struct error *copy = error_copy(error);
    json_auto_t *member = error_to_json(copy);
    AUTO_FREE char *text = json_dumps(member, JSON_COMPACT);

    (void)state;
    assert_string_equal(text, "{\"code\":-32004,\"message\":\"full" BAD "\",\"data\":"
                              "{\"kind\":\"capacity\",\"retryable\":true,\"param\":\"p\"}}");
}

static void every_error_number_has_a_name(void **state)
{
    (void)state;
    assert_string_equal(error_errno_name(ENOENT), "ENOENT");
    assert_string_equal(error_errno_name(0), "EUNKNOWN");
    assert_string_equal(error_errno_name(99999), "EUNKNOWN");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_maximal_invalid_sequence_becomes_one_replacement),
        cmocka_unit_test(only_the_valid_start_of_a_character_is_unfinished),
        cmocka_unit_test(a_long_sentence_keeps_both_ends_and_whole_characters),
        cmocka_unit_test(an_error_carries_its_kind_and_fields),
        cmocka_unit_test(every_error_number_has_a_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
