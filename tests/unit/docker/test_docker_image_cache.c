#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/backend/docker/image/image_cache.h"
#include "protocol/memory.h"

static void put(struct image_cache *cache, uint64_t epoch, const char *name)
{
    const struct image *image = image_new(name, "", NULL, NULL, NULL);

    image_cache_put(cache, epoch, name, image);
    image_unref(image);
}

static void nothing_is_kept_that_an_event_may_have_outdated(void **state)
{
    struct image_cache *cache = image_cache_new();
    uint64_t before = image_cache_epoch(cache);

    (void)state;
    put(cache, before, "while disabled");
    assert_null(image_cache_get(cache, "while disabled"));

    image_cache_reset(cache, true);
    put(cache, before, "asked before");
    put(cache, image_cache_epoch(cache), "fresh");
    assert_null(image_cache_get(cache, "asked before"));
    assert_string_equal(image_cache_get(cache, "fresh")->id, "fresh");

    image_cache_reset(cache, true);
    assert_null(image_cache_get(cache, "fresh"));
    image_cache_free(cache);
}

static void a_name_in_use_outlasts_a_flood_of_others(void **state)
{
    struct image_cache *cache = image_cache_new();

    (void)state;
    image_cache_reset(cache, true);
    put(cache, image_cache_epoch(cache), "busy");
    for (int i = 0; i < IMAGE_CACHE_SIZE; i++) {
        AUTO_FREE char *name = xasprintf("%d", i);

        put(cache, image_cache_epoch(cache), name);
        assert_non_null(image_cache_get(cache, "busy"));
    }
    assert_null(image_cache_get(cache, "0"));
    assert_non_null(image_cache_get(cache, "1"));
    image_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_kept_that_an_event_may_have_outdated),
        cmocka_unit_test(a_name_in_use_outlasts_a_flood_of_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
