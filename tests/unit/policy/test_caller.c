#include "daemon/policy/caller.h"
#include "tests/unit/config/fixtures.h"

static const struct caller *load(const char *text)
{
    json_auto_t *record = json_loads(text, 0, NULL);
    const struct caller *caller = NULL;
    AUTO_ERROR struct error *error = caller_from_record(record, &caller);

    assert_true(!error == !!caller);
    return caller;
}

static void a_record_holds_a_user_or_a_name(void **state)
{
    static const char *const records[] = {"{\"owner\":0}", "{\"owner\":54321}",
                                          "{\"owner\":4294967295,\"caller\":\"ci\"}"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        AUTO_CALLER const struct caller *caller = load(records[i]);
        json_auto_t *record = caller_add_to_record(caller, json_object());
        AUTO_FREE char *text = json_dumps(record, JSON_COMPACT);

        assert_string_equal(text, records[i]);
    }
}

static void a_record_with_no_clear_owner_is_refused(void **state)
{
    static const char *const records[] = {"{}",
                                          "{\"owner\":\"0\"}",
                                          "{\"owner\":-1}",
                                          "{\"owner\":4294967295}",
                                          "{\"owner\":4294967296}",
                                          "{\"owner\":0,\"caller\":\"ci\"}"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(records); i++)
        assert_null(load(records[i]));
}

static void a_user_is_the_same_in_any_group_and_after_a_restart(void **state)
{
    AUTO_CALLER const struct caller *live = caller_new_user(54321, 7);
    AUTO_CALLER const struct caller *stored = load("{\"owner\":54321}");
    AUTO_FREE char *files = caller_name_files(stored, "abc");

    (void)state;
    assert_true(caller_same(live, stored));
    assert_string_equal(files, "0000d431ba7816bf8f01cfea414140de5dae2223");
}

static void named_callers_share_nothing_and_are_not_trusted(void **state)
{
    AUTO_CALLER const struct caller *a = load("{\"owner\":4294967295,\"caller\":\"a\"}");
    AUTO_CALLER const struct caller *ab = load("{\"owner\":4294967295,\"caller\":\"ab\"}");
    AUTO_FREE char *files_of_a = caller_name_files(a, "bc");
    AUTO_FREE char *files_of_ab = caller_name_files(ab, "c");

    (void)state;
    assert_false(caller_same(a, ab));
    assert_false(caller_is_trusted(a));
    assert_null(caller_user(a));
    assert_string_not_equal(files_of_a, files_of_ab);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_holds_a_user_or_a_name),
        cmocka_unit_test(a_record_with_no_clear_owner_is_refused),
        cmocka_unit_test(a_user_is_the_same_in_any_group_and_after_a_restart),
        cmocka_unit_test(named_callers_share_nothing_and_are_not_trusted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
