/* The bounds of the history, which take too many events to reach through the socket. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "daemon/base/log.h"
#include "daemon/events/audit_log.h"

static struct event_base *base;
static struct history *history;
static struct settings settings;
static struct lease alice, bob;

static int set_up(void **state)
{
    (void)state;
    log_set_level(LOG_ERR);
    base = event_base_new();
    history = history_new(base);
    settings.labels = json_object();
    alice = (struct lease){caller_new_user(1001, 1001), "task", .settings = &settings};
    bob = (struct lease){caller_new_user(1002, 1002), "task", .settings = &settings};
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    history_free(history);
    event_base_free(base);
    json_decref((json_t *)settings.labels);
    caller_unref(alice.owner);
    caller_unref(bob.owner);
    return 0;
}

static void add(const struct lease *lease, size_t count)
{
    while (count-- > 0)
        history_add(history, lease, "paused", NULL);
}

static size_t read_on(const struct lease *lease, bool all, struct history_cursor *cursor,
                      size_t limit)
{
    json_auto_t *events =
        history_read(history, &(struct history_filter){lease->owner, all}, cursor, limit, SIZE_MAX);

    return json_array_size(events);
}

static void a_reader_is_told_only_of_its_own_that_were_dropped(void **state)
{
    struct history_cursor own = {0}, all = {0};

    (void)state;
    add(&bob, 4);
    add(&alice, 5);
    assert_int_equal(read_on(&alice, false, &own, 2), 2);
    assert_int_equal(read_on(&alice, true, &all, 2), 2);
    add(&bob, HISTORY_MAX_EVENTS + 6);
    add(&alice, 1);

    assert_int_equal(read_on(&alice, false, &own, SIZE_MAX), 1);
    assert_int_equal(own.dropped, 3);
    assert_int_equal(read_on(&alice, true, &all, SIZE_MAX), HISTORY_MAX_EVENTS);
    assert_int_equal(all.dropped, 2 + 5 + 7);

    own.dropped = 0;
    add(&bob, HISTORY_MAX_EVENTS + 1);
    assert_int_equal(read_on(&alice, false, &own, SIZE_MAX), 0);
    assert_int_equal(own.dropped, 0);
}

static void renew_labels(size_t size)
{
    AUTO_FREE char *text = xcalloc(1, size);

    json_decref((json_t *)settings.labels);
    settings.labels = json_pack("{so}", "large", json_stringn_nocheck(text, size));
}

static void labels_count_against_the_bound_once_for_each_change(void **state)
{
    const size_t size = (size_t)256 << 10;
    struct history_cursor cursor = {0};

    (void)state;
    renew_labels(size);
    add(&alice, HISTORY_MAX_EVENTS);
    assert_int_equal(read_on(&alice, false, &cursor, SIZE_MAX), HISTORY_MAX_EVENTS);

    for (size_t i = 0; i < 300; i++) {
        renew_labels(size);
        add(&alice, 1);
    }
    size_t kept = read_on(&alice, false, &cursor, SIZE_MAX);
    assert_in_range(kept, 250, HISTORY_MAX_BYTES / size);
    assert_int_equal(kept + cursor.dropped, 300);
}

static void stop_loop(void *context)
{
    event_base_loopbreak(context);
}

static void flush(struct audit_log *log)
{
    audit_log_flush(log, stop_loop, base);
    event_base_dispatch(base);
}

static void the_audit_log_counts_what_it_lost_while_its_disk_was_full(void **state)
{
    char path[] = "/tmp/sandboxd-audit-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "r");
    json_int_t written = 0, dropped = 0;
    struct audit_log *log;

    (void)state;
    assert_null(audit_log_open(base, history, "/dev/full", &log));
    add(&alice, 3);
    flush(log);
    add(&bob, HISTORY_MAX_EVENTS + 7);
    audit_log_reopen(log, path);
    flush(log);
    audit_log_free(log);
    unlink(path);

    for (json_t *line; (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(line)) {
        if (json_object_get(line, "dropped"))
            assert_int_equal(written, 3);
        written += json_object_get(line, "task_id") != NULL;
        dropped += json_integer_value(json_object_get(line, "dropped"));
    }
    fclose(file);
    assert_int_equal(written, 3 + HISTORY_MAX_EVENTS);
    assert_int_equal(dropped, 7);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_reader_is_told_only_of_its_own_that_were_dropped),
        TEST(labels_count_against_the_bound_once_for_each_change),
        TEST(the_audit_log_counts_what_it_lost_while_its_disk_was_full),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
