#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "protocol/memory.h"
#include "protocol/units.h"

static json_t *parse(const char *text)
{
    return xcheck(json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL));
}

static void sizes_are_powers_of_1024(void **state)
{
    static const struct {
        const char *json;
        uint64_t bytes;
    } cases[] = {
        {"0", 0},
        {"4096", 4096},
        {"2e9", 2000000000},
        {"9223372036854775807", INT64_MAX},
        {"\"9223372036854775807\"", INT64_MAX},
        {"\"4096b\"", 4096},
        {"\"512m\"", 536870912},
        {"\"2G\"", 2147483648},
        {"\"2Gi\"", 2147483648},
        {"\"1.5GiB\"", 1610612736},
        {"\".5k\"", 512},
        {"\"0.1k\"", 102},
        {"\"10 MB\"", 10485760},
        {"\"1t\"", 1099511627776},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *value = parse(cases[i].json);
        uint64_t bytes = 1;

        if (!units_size_from_json(value, &bytes) || bytes != cases[i].bytes)
            fail_msg("%s gave %ju", cases[i].json, (uintmax_t)bytes);
    }
}

static void nonsense_is_not_a_size(void **state)
{
    static const char *const cases[] = {
        "-1",
        "1.5",
        "1e19",
        "true",
        "null",
        "\"\"",
        "\".\"",
        "\"g\"",
        "\"-1g\"",
        "\"1.5\"",
        "\"1,5g\"",
        "\"2gg\"",
        "\"2ib\"",
        "\"1e3\"",
        "\"8192p\"",
        "\"0.0001k\"",
        "\"2g\\u0000\"",
        "\"9223372036854775808\"",
        "\"18446744073709551617\"",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *value = parse(cases[i]);
        uint64_t bytes;

        if (units_size_from_json(value, &bytes))
            fail_msg("%s was taken", cases[i]);
    }
}

static void durations_are_bounded_numbers(void **state)
{
    static const char *const refused[] = {"-0.5", "1000000001", "\"5\"", "false"};
    json_auto_t *fraction = parse("0.25");
    double seconds;

    (void)state;
    assert_true(units_seconds_from_json(fraction, &seconds));
    assert_true(seconds == 0.25);
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        json_auto_t *value = parse(refused[i]);

        assert_false(units_seconds_from_json(value, &seconds));
    }
}

static void times_are_utc_to_the_millisecond(void **state)
{
    static const struct {
        double seconds;
        const char *text;
    } cases[] = {
        {0, "1970-01-01T00:00:00.000Z"},
        {1700000000.123, "2023-11-14T22:13:20.123Z"},
        {1700000000.9999, "2023-11-14T22:13:21.000Z"},
        {1e30, "9999-12-31T23:59:59.000Z"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *time = units_time_to_json(cases[i].seconds);

        assert_string_equal(json_string_value(time), cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_powers_of_1024),
        cmocka_unit_test(nonsense_is_not_a_size),
        cmocka_unit_test(durations_are_bounded_numbers),
        cmocka_unit_test(times_are_utc_to_the_millisecond),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
