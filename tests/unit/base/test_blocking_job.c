/* Without tests/harness/fork_guard.c, a child here soon hangs on a lock of ASan's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "daemon/base/blocking_job.h"

#define ROUNDS 40
#define CHILD_SECONDS 30

static struct error *allocate(const void *argument, json_t **result)
{
    (void)argument, (void)result;
    for (size_t size = 16; size < 30000; size += size / 4) {
        void *volatile block = xmalloc(size);

        free(block);
    }
    return NULL;
}

static void on_done(void *unfinished, const struct error *error, const json_t *result)
{
    (void)result;
    assert_null(error);
    --*(int *)unfinished;
}

static void a_child_can_allocate_whatever_a_thread_was_doing(void **state)
{
    const struct blocking_job_options options = {allocate, .seconds = CHILD_SECONDS};
    struct event_base *base = event_base_new();
    struct blocking_pool *pool = blocking_pool_new(base);

    (void)state;
    for (unsigned round = 0; round < ROUNDS; round++) {
        int unfinished = 2;

        blocking_job_thread(pool, allocate, json_null(), NULL, on_done, &unfinished);
        usleep(round % 7 * 20);
        blocking_job_fork(pool, &options, on_done, &unfinished);
        while (unfinished > 0)
            event_base_loop(base, EVLOOP_ONCE);
    }
    blocking_pool_free(pool);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_can_allocate_whatever_a_thread_was_doing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
