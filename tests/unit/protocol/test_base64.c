#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "protocol/base64.h"
#include "protocol/memory.h"

static void bytes_encode_as_the_standard_says_and_decode_in_place(void **state)
{
    static const char *const cases[][2] = {
        {"", ""},        {"f", "Zg=="},         {"fo", "Zm8="},
        {"foo", "Zm9v"}, {"fooba", "Zm9vYmE="}, {"\xfb\xff\xfe", "+//+"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[16] = "";
        size_t size = base64_encode((const uint8_t *)cases[i][0], strlen(cases[i][0]), text);

        assert_string_equal(text, cases[i][1]);
        assert_true(base64_decode(text, size, (uint8_t *)text, &size));
        assert_int_equal(size, strlen(cases[i][0]));
        assert_memory_equal(text, cases[i][0], size);
    }
}

static void anything_but_canonical_base64_is_refused(void **state)
{
    static const char *const cases[] = {"Zg",   "Zg=",      "Z===",      "====", "Zh==",   "Zm9=",
                                        "Zg=v", "Zg==Zg==", "Zm9\nZm9v", "-_-_", "Zm9\xff"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint8_t out[16];
        size_t size;

        if (base64_decode(cases[i], strlen(cases[i]), out, &size))
            fail_msg("accepted %s", cases[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_encode_as_the_standard_says_and_decode_in_place),
        cmocka_unit_test(anything_but_canonical_base64_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
