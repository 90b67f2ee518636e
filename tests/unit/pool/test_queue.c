/* The creates that wait for room: their order, and what they cost. */
#include "tests/unit/pool/rig.h"

static size_t work;

/* The linker routes these through here. Any walk over tasks or callers calls one at each step. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(task_current) __wrap_task_current, __real_task_current;
__typeof__(caller_compare) __wrap_caller_compare, __real_caller_compare;
__typeof__(policy_max_sandboxes) __wrap_policy_max_sandboxes, __real_policy_max_sandboxes;

struct sandbox *__wrap_task_current(const struct task *task)
{
    work++;
    return __real_task_current(task);
}

int __wrap_caller_compare(const struct caller *one, const struct caller *other)
{
    work++;
    return __real_caller_compare(one, other);
}

uint64_t __wrap_policy_max_sandboxes(const struct policy *policy, const struct caller *caller)
{
    work++;
    return __real_policy_max_sandboxes(policy, caller);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool is_queued(uid_t uid, const char *task_id)
{
    run();
    return sandbox_state(xcheck(sandbox_of(uid, task_id))) == SANDBOX_QUEUED;
}

static void creates_are_served_in_order_of_arrival_whoever_made_them(void **state)
{
    static const uid_t callers[] = {ALICE, BOB, ALICE, CAROL, CAROL, BOB, ALICE};
    static const char *const ids[] = {"g", "f", "e", "d", "c", "b", "a"};

    (void)state;
    rig_start("max_sandboxes = 1", "", 0);
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        create(callers[i], ids[i], QUEUE);
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        for (size_t j = i; j < COUNT_OF(ids); j++)
            assert_int_equal(is_queued(callers[j], ids[j]), j != i);
        cleanup(callers[i], ids[i], false);
    }
    rig_stop();
}

static void a_caller_at_their_share_holds_nobody_up_and_keeps_their_place(void **state)
{
    (void)state;
    rig_start("max_sandboxes = 2", "max_sandboxes_per_user = 1", 0);
    create(ALICE, "a", QUEUE);
    create(ALICE, "b", QUEUE);
    create(BOB, "a", QUEUE);
    create(CAROL, "a", QUEUE);
    assert_true(is_queued(ALICE, "b"));
    assert_false(is_queued(BOB, "a"));
    cleanup(ALICE, "a", false);
    assert_false(is_queued(ALICE, "b"));
    assert_true(is_queued(CAROL, "a"));
    rig_stop();
}

static void room_that_is_freed_goes_to_the_queue_before_a_newcomer(void **state)
{
    (void)state;
    rig_start("max_sandboxes = 1", "", 0);
    create(ALICE, "a", 0);
    create(BOB, "a", QUEUE);
    cleanup(ALICE, "a", false);
    assert_outcome(create(CAROL, "a", 0), "capacity");
    assert_false(is_queued(BOB, "a"));
    rig_stop();
}

static void a_replace_keeps_its_place_in_the_queue_and_a_cancel_gives_it_up(void **state)
{
    (void)state;
    rig_start("max_sandboxes = 1", "", 0);
    create(ALICE, "a", 0);

    struct test_call *impatient = create(ALICE, "b", QUEUE);
    const struct test_call *replaced = create(BOB, "a", QUEUE);
    create(CAROL, "a", QUEUE);
    create(BOB, "a", QUEUE);
    cancel(impatient);
    run();
    assert_outcome(replaced, "cancelled");
    cleanup(ALICE, "a", false);
    assert_false(is_queued(BOB, "a"));
    assert_true(is_queued(CAROL, "a"));
    rig_stop();
}

static void a_raised_share_lets_a_waiting_create_in(void **state)
{
    (void)state;
    rig_start("", "max_sandboxes_per_user = 1", 0);
    create(ALICE, "a", QUEUE);
    create(ALICE, "b", QUEUE);
    complete_all();
    assert_true(is_queued(ALICE, "b"));
    rig.config->policy->max_sandboxes_per_user = 2;
    pool_reconfigure(rig.pool);
    assert_false(is_queued(ALICE, "b"));
    rig_stop();
}

static size_t work_for_a_queue(const char *daemon, unsigned length, unsigned callers)
{
    rig_start(daemon, "max_sandboxes_per_user = 1", 0);
    work = 0;
    for (unsigned i = 0; i < 2 * length; i++) {
        AUTO_FREE char *id = xasprintf("%u", i % length);
        uid_t uid = ALICE + i % length % callers;

        if (i < length) {
            create(uid, id, QUEUE);
        } else {
            assert_false(is_queued(uid, id));
            cleanup(uid, id, false);
        }
        pool_disconnect(rig.pool, 1);
        assert_true(pool_sandbox_count(rig.pool) <= callers);
        run();
    }

    size_t total = work;
    rig_stop();
    return total;
}

static void a_queue_eight_times_as_long_costs_about_eight_times_as_much(void **state)
{
    static const struct {
        const char *daemon;
        unsigned creates_per_caller; /* 0 is all from one */
    } cases[] = {{"max_sandboxes = 4", 0}, {"max_sandboxes = 4", 1}, {"max_sandboxes = 1000", 2}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        unsigned each = cases[i].creates_per_caller;
        size_t small = work_for_a_queue(cases[i].daemon, 100, each ? 100 / each : 1);
        size_t large = work_for_a_queue(cases[i].daemon, 800, each ? 800 / each : 1);

        /* N log N is 12 times as much, and N squared is 64. */
        assert_in_range(large, small, 16 * small);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(creates_are_served_in_order_of_arrival_whoever_made_them),
        cmocka_unit_test(a_caller_at_their_share_holds_nobody_up_and_keeps_their_place),
        cmocka_unit_test(room_that_is_freed_goes_to_the_queue_before_a_newcomer),
        cmocka_unit_test(a_replace_keeps_its_place_in_the_queue_and_a_cancel_gives_it_up),
        cmocka_unit_test(a_raised_share_lets_a_waiting_create_in),
        cmocka_unit_test(a_queue_eight_times_as_long_costs_about_eight_times_as_much),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
