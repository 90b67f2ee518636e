#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/guest/system/variables.h"
#include "protocol/memory.h"
#include "protocol/message.h"

static struct buffer message_of(const char *const *variables)
{
    struct buffer message = {0};

    while (*variables)
        message_put_string(&message, FIELD_VARIABLE, *variables++);
    return message;
}

static void a_later_variable_wins_and_a_malformed_one_is_dropped(void **state)
{
    static const char *const expected[] = {"A=3", "AB=extra", "C=x=y", "D="};
    AUTO_BUFFER struct buffer message =
        message_of((const char *[]){"A=1", "AB=2", "bare", "=x", "A=3", "C=x=y", NULL});
    AUTO_FREE char **all =
        variables_collect(buffer_bytes(&message), (const char *[]){"AB=extra", "D=", NULL});

    (void)state;
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(all[i], expected[i]);
    assert_null(all[COUNT_OF(expected)]);
}

static void names_with_the_same_hash_stay_apart(void **state)
{
    AUTO_FREE char **all =
        variables_collect((struct bytes){0}, (const char *[]){"Aa=1", "BB=2", "BB=3", NULL});

    (void)state;
    assert_string_equal(variables_find(all, "Aa"), "1");
    assert_string_equal(variables_find(all, "BB"), "3");
    assert_null(variables_find(all, "B"));
}

static void a_message_gives_the_last_value_of_exactly_that_name(void **state)
{
    AUTO_BUFFER struct buffer message = message_of((const char *[]){"A=1", "A=2", "AB=3", NULL});

    (void)state;
    assert_string_equal(variables_find_in_message(buffer_bytes(&message), "A"), "2");
    assert_null(variables_find_in_message(buffer_bytes(&message), "ABC"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_later_variable_wins_and_a_malformed_one_is_dropped),
        cmocka_unit_test(names_with_the_same_hash_stay_apart),
        cmocka_unit_test(a_message_gives_the_last_value_of_exactly_that_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
