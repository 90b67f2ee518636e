/* Pausing and stopping, with all that can come between their steps. */
#include "daemon/sandbox/description.h"
#include "tests/unit/pool/rig.h"

#define DAY 86400

static const struct way {
    enum hold_kind kind;
    enum step there;
    enum step back;
    const char *state;
    enum backend_condition condition;
} ways[] = {
    {HOLD_PAUSE, STEP_PAUSE, STEP_UNPAUSE, "paused", BACKEND_PAUSED},
    {HOLD_STOP, STEP_STOP, STEP_OPEN, "stopped", BACKEND_STOPPED},
};

#define assert_state(state, condition)                                              \
    (assert_string_equal(description_state(xcheck(sandbox_of(ALICE, "a"))), state), \
     assert_int_equal(memory_condition(container_of(ALICE, "a")), condition))

static void start_with(const char *policy, const char *params)
{
    rig_start("", policy, 0);
    create_with(ALICE, "a", "test", params);
    complete_all();
}

static void start(void)
{
    start_with("", "{}");
}

static const struct test_call *ask_and_complete(enum hold_kind kind)
{
    const struct test_call *call = ask(ALICE, "a", kind);

    complete_all();
    return call;
}

static void wait_for(double seconds)
{
    pass_time(seconds);
    complete_all();
}

/* False if it took fewer. */
static bool take_steps(size_t count)
{
    for (run(); count > 0 && memory_pending(STEP_ANY, 0); count--)
        complete(STEP_ANY);
    return count == 0;
}

static void parking_waits_for_calls_and_holds_up_no_later_one(void **state)
{
    (void)state;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        start();

        struct test_call *running = use(ALICE, "a");
        const struct test_call *parking = ask_and_complete(way->kind);
        assert_outcome(ask_and_complete(HOLD_USE), "done");
        assert_outcome(parking, "waiting");
        assert_state("ready", BACKEND_RUNNING);
        cancel(running);
        complete_all();
        assert_outcome(parking, "done");
        assert_state(way->state, way->condition);
        rig_stop();
    }
}

static void a_call_during_parking_waits_for_it_and_then_resumes_the_sandbox(void **state)
{
    (void)state;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        start();

        const struct test_call *parking = ask(ALICE, "a", way->kind);
        complete_until(way->there);

        const struct test_call *call = ask(ALICE, "a", HOLD_USE);
        complete_until(way->back);
        assert_outcome(parking, "done");
        assert_outcome(call, "waiting");
        complete_all();
        assert_outcome(call, "done");
        assert_state("ready", BACKEND_RUNNING);
        rig_stop();
    }
}

static void calls_to_a_parked_sandbox_take_effect_in_their_order(void **state)
{
    (void)state;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        start();
        ask_and_complete(way->kind);

        const struct test_call *call = ask(ALICE, "a", HOLD_USE);
        assert_outcome(ask_and_complete(way->kind), "done");
        assert_outcome(call, "done");
        assert_state(way->state, way->condition);
        rig_stop();
    }
}

static void a_cleanup_or_a_replace_at_any_step_there_and_back_leaves_nothing(void **state)
{
    (void)state;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        for (size_t round = 0, more = true; more; round++) {
            start_with("", "{'persistent': true}");
            ask(ALICE, "a", way->kind);
            ask(ALICE, "a", HOLD_USE);
            more = take_steps(round / 2);

            const struct test_call *call =
                round % 2 ? create(ALICE, "a", PERSISTENT) : cleanup(ALICE, "a", false);
            complete_all();
            assert_outcome(call, "done");
            assert_int_equal(memory_container_count(), round % 2);
            rig_stop();
        }
    }
}

static void a_crash_at_any_step_there_and_back_loses_nothing(void **state)
{
    (void)state;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        for (size_t steps = 0, more = true; more; steps++) {
            start();

            struct test_call *calls[] = {ask(ALICE, "a", way->kind), ask(ALICE, "a", HOLD_USE)};
            more = take_steps(steps);

            bool has_resumed = strcmp(calls[1]->outcome, "done") == 0;
            cancel(calls[0]);
            cancel(calls[1]);
            rig_restart();
            complete_all();
            assert_true(rig.settled);
            wait_for(1000);
            wait_for(1000);
            assert_state(has_resumed ? "ready" : way->state,
                         has_resumed ? BACKEND_RUNNING : way->condition);
            assert_outcome(ask_and_complete(HOLD_USE), "done");
            assert_state("ready", BACKEND_RUNNING);
            rig_stop();
        }
    }
}

static void a_refusal_leaves_the_sandbox_ready_also_after_a_restart(void **state)
{
    (void)state;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        start();

        const struct test_call *parking = ask(ALICE, "a", way->kind);
        complete_until(way->there);
        refuse(way->there, ERROR_ENGINE_ERROR);
        complete_all();
        assert_outcome(parking, "engine_error");
        assert_state("ready", BACKEND_RUNNING);
        rig_restart();
        complete_all();
        assert_state("ready", BACKEND_RUNNING);
        rig_stop();
    }
}

static void what_the_engine_was_away_for_is_done_once_it_is_back(void **state)
{
    (void)state;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        start();

        const struct test_call *parking = ask(ALICE, "a", way->kind);
        complete_until(way->there);
        refuse(way->there, ERROR_ENGINE_UNAVAILABLE);
        assert_outcome(parking, "engine_unavailable");
        wait_for(1);
        assert_state(way->state, way->condition);
        rig_stop();
    }
}

static void a_resume_that_fails_can_be_tried_again(void **state)
{
    (void)state;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        start();
        ask_and_complete(way->kind);

        const struct test_call *call = ask(ALICE, "a", HOLD_USE);
        refuse(way->back, ERROR_ENGINE_ERROR);
        assert_outcome(call, "engine_error");
        assert_state(way->state, way->condition);
        assert_outcome(ask_and_complete(HOLD_USE), "done");
        assert_state("ready", BACKEND_RUNNING);
        rig_stop();
    }
}

static void a_parked_sandbox_can_be_lost_and_brought_back(void **state)
{
    static const struct {
        enum hold_kind kind;
        void (*accident)(const char *name);
        enum backend_condition condition;
    } cases[] = {
        {HOLD_PAUSE, memory_kill, BACKEND_STOPPED},
        {HOLD_PAUSE, memory_delete, BACKEND_REMOVED},
        {HOLD_STOP, memory_delete, BACKEND_REMOVED},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start();
        ask_and_complete(cases[i].kind);
        cases[i].accident(container_of(ALICE, "a"));
        complete_all();
        assert_state("lost", cases[i].condition);
        assert_outcome(ask_and_complete(HOLD_USE), "sandbox_lost");
        assert_outcome(ask_and_complete(cases[i].kind), "sandbox_lost");
        revive(ALICE, "a");
        complete_all();
        rig_restart();
        complete_all();
        assert_state("ready", BACKEND_RUNNING);
        rig_stop();
    }
}

static void a_pause_outlasts_a_dropped_stream_and_a_thaw_from_outside(void **state)
{
    static void (*const accidents[])(const char *) = {memory_drop_stream, memory_unpause};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(accidents); i++) {
        start();
        ask_and_complete(HOLD_PAUSE);
        accidents[i](container_of(ALICE, "a"));
        complete_all();
        pass_time(1000);
        assert_null(memory_pending(STEP_EXAMINE, 0));
        assert_state("paused", BACKEND_PAUSED);
        assert_outcome(ask_and_complete(HOLD_USE), "done");
        rig_stop();
    }
}

static void on_idle_parks_it_each_time_and_tries_again_after_a_refusal(void **state)
{
    (void)state;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        start_with("", way->kind == HOLD_PAUSE ? "{'idle_timeout': 30, 'on_idle': 'pause'}"
                                               : "{'idle_timeout': 30, 'on_idle': 'stop'}");
        pass_time(31);
        complete_until(way->there);
        refuse(way->there, ERROR_ENGINE_ERROR);
        complete_all();
        for (int i = 0; i < 2; i++) {
            wait_for(29);
            assert_state("ready", BACKEND_RUNNING);
            wait_for(2);
            assert_state(way->state, way->condition);
            ask_and_complete(HOLD_USE);
        }
        rig_stop();
    }
}

static void a_ttl_parks_it_whatever_its_use_and_starts_anew_at_a_resume(void **state)
{
    (void)state;
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        start_with("", way->kind == HOLD_PAUSE ? "{'ttl': 30, 'on_ttl': 'pause'}"
                                               : "{'ttl': 30, 'on_ttl': 'stop'}");
        for (int i = 0; i < 2; i++) {
            wait_for(29);
            ask_and_complete(HOLD_USE);
            rig_restart();
            complete_all();
            assert_state("ready", BACKEND_RUNNING);
            wait_for(2);
            assert_state(way->state, way->condition);
            wait_for(100);
            ask_and_complete(HOLD_USE);
        }
        rig_stop();
    }
}

static void max_parked_counts_from_the_pause_whatever_follows_but_a_resume(void **state)
{
    (void)state;
    start();
    ask_and_complete(HOLD_PAUSE);
    wait_for(DAY - 10);
    ask_and_complete(HOLD_USE);
    ask_and_complete(HOLD_PAUSE);
    wait_for(DAY - 10);
    ask_and_complete(HOLD_PAUSE);
    ask_and_complete(HOLD_STOP);
    ask_and_complete(HOLD_LOOK);
    rig_restart();
    complete_all();
    assert_state("stopped", BACKEND_STOPPED);
    wait_for(11);
    assert_null(sandbox_of(ALICE, "a"));
    rig_stop();
}

static void one_that_is_lost_before_on_idle_parks_it_ends_as_if_it_was_parked(void **state)
{
    (void)state;
    start_with("max_parked = 100", "{'idle_timeout': 30, 'on_idle': 'pause'}");
    memory_kill(container_of(ALICE, "a"));
    complete_all();
    wait_for(129);
    assert_state("lost", BACKEND_STOPPED);
    wait_for(2);
    assert_null(sandbox_of(ALICE, "a"));
    rig_stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parking_waits_for_calls_and_holds_up_no_later_one),
        cmocka_unit_test(a_call_during_parking_waits_for_it_and_then_resumes_the_sandbox),
        cmocka_unit_test(calls_to_a_parked_sandbox_take_effect_in_their_order),
        cmocka_unit_test(a_cleanup_or_a_replace_at_any_step_there_and_back_leaves_nothing),
        cmocka_unit_test(a_crash_at_any_step_there_and_back_loses_nothing),
        cmocka_unit_test(a_refusal_leaves_the_sandbox_ready_also_after_a_restart),
        cmocka_unit_test(what_the_engine_was_away_for_is_done_once_it_is_back),
        cmocka_unit_test(a_resume_that_fails_can_be_tried_again),
        cmocka_unit_test(a_parked_sandbox_can_be_lost_and_brought_back),
        cmocka_unit_test(a_pause_outlasts_a_dropped_stream_and_a_thaw_from_outside),
        cmocka_unit_test(on_idle_parks_it_each_time_and_tries_again_after_a_refusal),
        cmocka_unit_test(a_ttl_parks_it_whatever_its_use_and_starts_anew_at_a_resume),
        cmocka_unit_test(max_parked_counts_from_the_pause_whatever_follows_but_a_resume),
        cmocka_unit_test(one_that_is_lost_before_on_idle_parks_it_ends_as_if_it_was_parked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
