#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/rpc/message/bounds.h"
#include "daemon/rpc/quota.h"

#define USER_COUNT 9

struct crowd {
    struct quotas *quotas;
    struct quota *users[USER_COUNT];
    size_t charged[USER_COUNT];
};

static int connect_all(void **state)
{
    struct crowd *crowd = test_calloc(1, sizeof(*crowd));

    crowd->quotas = quotas_new(1024);
    for (uid_t uid = 0; uid < USER_COUNT; uid++) {
        AUTO_CALLER const struct caller *caller = caller_new_user(uid, 0);

        assert_null(quota_connect(crowd->quotas, caller, &crowd->users[uid]));
    }
    *state = crowd;
    return 0;
}

static int disconnect_all(void **state)
{
    struct crowd *crowd = *state;

    for (size_t i = 0; i < USER_COUNT; i++)
        quota_disconnect(crowd->users[i]);
    quotas_free(crowd->quotas);
    test_free(crowd);
    return 0;
}

static bool is_refused(struct error *error)
{
    bool refused = error && error->kind == ERROR_CAPACITY;

    error_free(error);
    return refused;
}

static size_t start_all_calls(struct quota *quota)
{
    size_t count = 0;

    while (count <= BOUND_CALLS && !is_refused(quota_start_call(quota, false)))
        count++;
    return count;
}

static void users_who_take_every_call_leave_a_few_for_a_newcomer(void **state)
{
    struct crowd *crowd = *state;

    assert_int_equal(start_all_calls(crowd->users[0]), BOUND_CALLS_PER_USER);
    for (size_t i = 1; i < USER_COUNT - 1; i++)
        start_all_calls(crowd->users[i]);
    assert_int_equal(start_all_calls(crowd->users[USER_COUNT - 1]), BOUND_FEW);
    assert_false(is_refused(quota_start_call(crowd->users[0], true)));
}

static void a_full_daemon_refuses_bytes_only_to_those_who_hold_much(void **state)
{
    struct crowd *crowd = *state;
    struct quota *modest = crowd->users[BOUND_FULL_USERS];
    size_t *charged = &crowd->charged[BOUND_FULL_USERS];

    for (size_t i = 0; i < BOUND_FULL_USERS; i++)
        quota_charge(crowd->users[i], &crowd->charged[i], BOUND_BYTES_PER_USER - 1);
    assert_false(is_refused(quota_check_room(crowd->users[0], SIZE_MAX)));

    quota_charge(modest, charged, BOUND_LEAN_BYTES_PER_USER - 1);
    assert_true(is_refused(quota_check_room(crowd->users[0], SIZE_MAX)));
    assert_false(is_refused(quota_check_room(modest, SIZE_MAX)));

    quota_charge(modest, charged, BOUND_LEAN_BYTES_PER_USER);
    assert_true(is_refused(quota_check_room(modest, SIZE_MAX)));
    assert_false(is_refused(quota_check_room(modest, BOUND_ALLOWANCE)));

    quota_charge(crowd->users[0], &crowd->charged[0], 0);
    assert_false(is_refused(quota_check_room(modest, SIZE_MAX)));
}

static void a_user_who_has_used_up_a_turn_waits_alone_for_the_next(void **state)
{
    struct crowd *crowd = *state;
    const struct timeval turn = {1, 0}, next = {1, 1};

    assert_true(quota_has_time(crowd->users[0], turn));
    quota_spend(crowd->users[0], BOUND_TURN_SECONDS);
    assert_false(quota_has_time(crowd->users[0], turn));
    assert_true(quota_has_time(crowd->users[1], turn));
    assert_true(quota_has_time(crowd->users[0], next));
}

static void what_a_connection_holds_moves_with_it(void **state)
{
    struct crowd *crowd = *state;
    AUTO_CALLER const struct caller *caller = caller_new_named("ci", false);

    assert_int_equal(start_all_calls(crowd->users[0]), BOUND_CALLS_PER_USER);
    quota_charge(crowd->users[0], &crowd->charged[0], BOUND_BYTES_PER_USER);
    assert_null(quota_move(crowd->users[0], caller));
    assert_null(quota_move(crowd->users[1], caller));
    assert_true(is_refused(quota_check_room(crowd->users[1], SIZE_MAX)));
    assert_true(is_refused(quota_start_call(crowd->users[1], false)));

    quota_disown(crowd->users[0]);
    assert_false(is_refused(quota_check_room(crowd->users[1], SIZE_MAX)));
    assert_false(is_refused(quota_start_call(crowd->users[1], false)));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, connect_all, disconnect_all)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(users_who_take_every_call_leave_a_few_for_a_newcomer),
        TEST(a_full_daemon_refuses_bytes_only_to_those_who_hold_much),
        TEST(what_a_connection_holds_moves_with_it),
        TEST(a_user_who_has_used_up_a_turn_waits_alone_for_the_next),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
