/* Turns at the back end: one caller's backlog does not stand before another's call. */
#include "tests/unit/pool/rig.h"

#define BACKLOG 200

static const char *id_of(unsigned number)
{
    static char id[16];

    snprintf(id, sizeof(id), "%u", number);
    return id;
}

static void start_backlog(struct test_call **calls)
{
    rig_start("", "max_sandboxes_per_user = 1000", 0);
    for (unsigned i = 0; i < BACKLOG; i++)
        calls[i] = create(ALICE, id_of(i), 0);
    for (run(); memory_pending(STEP_FIND_IMAGE, 0);)
        complete(STEP_FIND_IMAGE);
}

/* The back end serves its requests in order of arrival, as an engine's queue does. */
static void serve_until_done(const struct test_call *call)
{
    while (strcmp(call->outcome, "waiting") == 0)
        complete(STEP_ANY);
    assert_outcome(call, "done");
}

static void a_create_passes_another_caller_s_backlog_of_creates(void **state)
{
    struct test_call *calls[BACKLOG];

    (void)state;
    start_backlog(calls);
    assert_int_equal(memory_pending_count(STEP_CREATE), TURNS_PER_CALLER);
    create(BOB, "a", 0);
    complete(STEP_FIND_IMAGE);
    assert_int_equal(memory_pending_count(STEP_CREATE), TURNS_PER_CALLER + 1);
    serve_until_done(rig.calls);
    assert_in_range(memory_container_count(), 1, 4 * TURNS_PER_CALLER);
    complete_all();
    rig_stop();
}

static void a_create_passes_another_caller_s_backlog_of_removals(void **state)
{
    struct test_call *calls[BACKLOG];

    (void)state;
    start_backlog(calls);
    complete_all();
    for (unsigned i = 0; i < BACKLOG; i++)
        calls[i] = cleanup(ALICE, id_of(i), false);
    create(BOB, "a", 0);
    complete(STEP_FIND_IMAGE);
    assert_int_equal(memory_pending_count(STEP_REMOVE), TURNS_PER_CALLER);
    assert_int_equal(memory_pending_count(STEP_CREATE), 1);
    for (unsigned i = 0; i < BACKLOG; i++) {
        assert_outcome(calls[i], "waiting");
        complete(STEP_REMOVE);
        assert_outcome(calls[i], "done");
    }
    complete_all();
    rig_stop();
}

static void a_caller_s_creates_reach_the_back_end_in_their_order(void **state)
{
    struct test_call *calls[BACKLOG];

    (void)state;
    start_backlog(calls);
    complete_all();
    for (unsigned i = 0; i < BACKLOG; i++)
        assert_string_equal(memory_container_name(i), container_of(ALICE, id_of(i)));
    rig_stop();
}

static void a_create_that_is_cancelled_before_its_turn_costs_the_back_end_nothing(void **state)
{
    struct test_call *calls[BACKLOG];

    (void)state;
    start_backlog(calls);
    for (unsigned i = TURNS_PER_CALLER; i < BACKLOG; i++)
        cancel(calls[i]);
    for (unsigned i = 0; i < TURNS_PER_CALLER; i++) {
        complete(STEP_CREATE);
        complete(STEP_OPEN);
    }
    assert_null(memory_pending(STEP_CREATE, 0));
    complete_all();
    rig_stop();
}

static void a_stalled_guest_or_a_failed_removal_gives_its_turn_up(void **state)
{
    struct test_call *calls[BACKLOG];

    (void)state;
    start_backlog(calls);
    for (unsigned i = 0; i < BACKLOG; i++) {
        complete(STEP_CREATE);
        complete(STEP_OPEN);
    }
    complete_all();
    for (unsigned i = 0; i < BACKLOG; i++)
        cleanup(ALICE, id_of(i), false);
    for (unsigned i = 0; i < BACKLOG; i++)
        refuse(STEP_REMOVE, ERROR_ENGINE_UNAVAILABLE);
    rig_stop();
}

static void a_large_warm_pool_is_made_and_removed_a_few_at_a_time(void **state)
{
    (void)state;
    rig_start("", "", BACKLOG);
    complete_until(STEP_CREATE);
    assert_in_range(memory_pending_count(STEP_CREATE), 2, TURNS_PER_CALLER);
    complete_all();
    assert_int_equal(warm_pool_ready_count(pool_warm(rig.pool)), BACKLOG);
    warm_pool_drain(pool_warm(rig.pool), SETTINGS_DEFAULT_IMAGE);
    run();
    assert_in_range(memory_pending_count(STEP_REMOVE), 2, TURNS_PER_CALLER);
    assert_true(pool_is_removing(rig.pool));
    rig_stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_create_passes_another_caller_s_backlog_of_creates),
        cmocka_unit_test(a_create_passes_another_caller_s_backlog_of_removals),
        cmocka_unit_test(a_caller_s_creates_reach_the_back_end_in_their_order),
        cmocka_unit_test(a_create_that_is_cancelled_before_its_turn_costs_the_back_end_nothing),
        cmocka_unit_test(a_stalled_guest_or_a_failed_removal_gives_its_turn_up),
        cmocka_unit_test(a_large_warm_pool_is_made_and_removed_a_few_at_a_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
