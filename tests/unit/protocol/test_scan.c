#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "protocol/escape.h"
#include "protocol/scan.h"

/* The copy is of the exact size, so that ASan sees a read past the end. */
static int verdict(const void *text, size_t size)
{
    AUTO_FREE uint8_t *copy = memcpy(xmalloc(size), text, size);
    AUTO_FREE struct token *tokens = NULL;
    AUTO_ERROR struct error *error = scan_json((struct bytes){copy, size}, &tokens);

    return error ? error->kind : 0;
}

static void what_is_not_json_is_a_parse_error(void **state)
{
    static const char *const cases[] = {
        "[1,]", "[,1]", "[1}", "{\"a\"}", "{\"a\":1,}",  "{1:1}",  "01",      "1.", "-", "1e", "+1",
        "NaN",  "nul",  "1 1", "\"\\x\"", "\"\\u12g4\"", "\"\t\"", "\"\xff\""};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (verdict(cases[i], strlen(cases[i])) != ERROR_PARSE_ERROR)
            fail_msg("accepted %s", cases[i]);
}

static void a_text_is_valid_only_when_whole(void **state)
{
    const char *text =
        " {\"a\" : [-0.5e+3, true,false,null,{ },[]],\"0123456789abcdef\\u00e9\\n\":\"é\"}";

    (void)state;
    assert_int_equal(verdict(text, strlen(text)), 0);
    for (size_t size = 0; size < strlen(text); size++)
        assert_int_equal(verdict(text, size), ERROR_PARSE_ERROR);
}

static void nesting_is_bounded(void **state)
{
    char text[2 * SCAN_MAX_DEPTH + 2];

    (void)state;
    memset(text, '[', sizeof(text) / 2);
    memset(text + sizeof(text) / 2, ']', sizeof(text) / 2);
    assert_int_equal(verdict(text + 1, sizeof(text) - 2), 0);
    assert_int_equal(verdict(text, sizeof(text)), ERROR_PARSE_ERROR);
}

static void the_count_of_values_is_bounded(void **state)
{
    AUTO_BUFFER struct buffer text = {0};

    (void)state;
    for (size_t i = 0; i < SCAN_MAX_TOKENS; i++)
        buffer_append(&text, i ? ",0" : "[0", 2);
    buffer_append(&text, "]", 1);
    assert_int_equal(verdict(text.data, text.size), ERROR_TOO_LARGE);
    text.data[text.size - 3] = ']';
    assert_int_equal(verdict(text.data, text.size - 2), 0);
}

static void escapes_decode_unless_they_are_half_a_pair(void **state)
{
    static const char *const cases[][2] = {
        {"\\\"\\\\\\/\\b\\f\\n\\r\\t", "\"\\/\b\f\n\r\t"},
        {"\\u0041\\u00E9\\u20ac\\ud83d\\ude00", "Aé€😀"},
        {"\\ud83d", NULL},
        {"\\ud83d\\n", NULL},
        {"\\ud83d\\u0041", NULL},
        {"\\ude00\\ude00", NULL},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes text = {(const uint8_t *)cases[i][0], strlen(cases[i][0])};
        char out[64] = "";
        size_t size;

        assert_int_equal(escape_decode(text, (uint8_t *)out, &size), cases[i][1] != NULL);
        if (cases[i][1])
            assert_string_equal(out, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_not_json_is_a_parse_error),
        cmocka_unit_test(a_text_is_valid_only_when_whole),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(the_count_of_values_is_bounded),
        cmocka_unit_test(escapes_decode_unless_they_are_half_a_pair),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
