#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/backend/docker/image/lookup_cache.h"
#include "protocol/memory.h"

static void put(struct lookup_cache *cache, uint64_t epoch, const char *name)
{
    const struct image *image = image_new(name, "", NULL, NULL, NULL, NULL);

    lookup_cache_put(cache, epoch, name, image);
    image_unref(image);
}

static void nothing_is_kept_that_an_event_may_have_outdated(void **state)
{
    struct lookup_cache *cache = lookup_cache_new();
    uint64_t before = lookup_cache_epoch(cache);

    (void)state;
    put(cache, before, "while disabled");
    assert_null(lookup_cache_get(cache, "while disabled"));

    lookup_cache_reset(cache, true);
    put(cache, before, "asked before");
    put(cache, lookup_cache_epoch(cache), "fresh");
    assert_null(lookup_cache_get(cache, "asked before"));
    assert_string_equal(lookup_cache_get(cache, "fresh")->id, "fresh");

    lookup_cache_reset(cache, true);
    assert_null(lookup_cache_get(cache, "fresh"));
    lookup_cache_free(cache);
}

static void a_name_in_use_outlasts_a_flood_of_others(void **state)
{
    struct lookup_cache *cache = lookup_cache_new();

    (void)state;
    lookup_cache_reset(cache, true);
    put(cache, lookup_cache_epoch(cache), "busy");
    for (int i = 0; i < LOOKUP_CACHE_SIZE; i++) {
        AUTO_FREE char *name = xasprintf("%d", i);

        put(cache, lookup_cache_epoch(cache), name);
        assert_non_null(lookup_cache_get(cache, "busy"));
    }
    assert_null(lookup_cache_get(cache, "0"));
    assert_non_null(lookup_cache_get(cache, "1"));
    lookup_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_kept_that_an_event_may_have_outdated),
        cmocka_unit_test(a_name_in_use_outlasts_a_flood_of_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
