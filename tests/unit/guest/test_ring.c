#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/param.h>

#include "daemon/guest/base/ring.h"
#include "protocol/memory.h"

#define KIB ((size_t)1 << 10)

/* A prime period, so that a byte from the wrong lap of the ring differs. */
static uint8_t byte_at(size_t offset)
{
    return (uint8_t)(offset % 251);
}

static struct ring ring_after(size_t total)
{
    size_t budget = 64 * KIB;
    struct ring ring;

    ring_init_within(&ring, budget, &budget);
    for (size_t done = 0, room; done < total; done += room) {
        uint8_t *into = ring_reserve(&ring, &room);

        room = MIN(MIN(room, 1000), total - done);
        for (size_t i = 0; i < room; i++)
            into[i] = byte_at(done + i);
        ring_commit(&ring, room);
    }
    return ring;
}

static void assert_bytes_from(size_t offset, const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        assert_int_equal(data[i], byte_at(offset + i));
}

static const size_t totals[] = {0, 1, 64 * KIB - 1, 64 * KIB, 64 * KIB + 1, 200 * KIB};

static void the_last_bytes_are_taken_oldest_first(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        struct ring ring = ring_after(totals[i]);
        size_t offset = totals[i] - MIN(totals[i], 64 * KIB);

        for (struct bytes piece; (piece = ring_take(&ring, 777)).size > 0; offset += piece.size)
            assert_bytes_from(offset, piece.data, piece.size);
        assert_int_equal(offset, totals[i]);
        ring_clear(&ring);
    }
}

static void shrinking_keeps_the_bytes_and_no_more_memory(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        struct ring ring = ring_after(totals[i]);
        size_t kept = MIN(totals[i], 64 * KIB);
        size_t skip = kept / 3;
        uint8_t copy[64 * KIB];

        ring_resize(&ring, ring.size);
        assert_int_equal(ring.capacity, kept);
        ring_copy(&ring, skip, copy, kept - skip);
        assert_bytes_from(totals[i] - kept + skip, copy, kept - skip);
        ring_clear(&ring);
    }
}

static void a_ring_is_charged_to_the_budget_but_never_tiny(void **state)
{
    static const struct {
        size_t wanted, budget, charge, capacity;
    } cases[] = {
        {100 * KIB, 500 * KIB, 100 * KIB, 100 * KIB},
        {500 * KIB, 100 * KIB, 100 * KIB, 100 * KIB},
        {500 * KIB, 0, 0, 64 * KIB},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t budget = cases[i].budget;
        struct ring ring;

        assert_int_equal(ring_init_within(&ring, cases[i].wanted, &budget), cases[i].charge);
        assert_int_equal(budget, cases[i].budget - cases[i].charge);
        assert_int_equal(ring.capacity, cases[i].capacity);
        ring_clear(&ring);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_bytes_are_taken_oldest_first),
        cmocka_unit_test(shrinking_keeps_the_bytes_and_no_more_memory),
        cmocka_unit_test(a_ring_is_charged_to_the_budget_but_never_tiny),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
