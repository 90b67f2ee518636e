#include "daemon/backend/docker/image/image_cache.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/memory.h"

struct entry {
    char *name; /* NULL in a free one */
    const struct image *image;
    uint64_t last_use;
};

struct image_cache {
    struct entry entries[IMAGE_CACHE_SIZE];
    uint64_t uses;
    uint64_t epoch;
    bool enabled;
};

static void entry_clear(struct entry *entry)
{
    free(entry->name);
    image_unref(entry->image);
    *entry = (struct entry){0};
}

struct image_cache *image_cache_new(void)
{
    return xcalloc(1, sizeof(struct image_cache));
}

void image_cache_free(struct image_cache *cache)
{
    image_cache_reset(cache, false);
    free(cache);
}

void image_cache_reset(struct image_cache *cache, bool enabled)
{
    for (size_t i = 0; i < IMAGE_CACHE_SIZE; i++)
        entry_clear(&cache->entries[i]);
    cache->epoch++;
    cache->enabled = enabled;
}

void image_cache_forget(struct image_cache *cache)
{
    image_cache_reset(cache, cache->enabled);
}

uint64_t image_cache_epoch(const struct image_cache *cache)
{
    return cache->epoch;
}

bool image_cache_is_enabled(const struct image_cache *cache)
{
    return cache->enabled;
}

const struct image *image_cache_get(struct image_cache *cache, const char *name)
{
    for (size_t i = 0; i < IMAGE_CACHE_SIZE; i++) {
        struct entry *entry = &cache->entries[i];

        if (entry->name && strcmp(entry->name, name) == 0) {
            entry->last_use = ++cache->uses;
            return entry->image;
        }
    }
    return NULL;
}

void image_cache_put(struct image_cache *cache, uint64_t epoch, const char *name,
                     const struct image *image)
{
    struct entry *oldest = &cache->entries[0];

    if (!cache->enabled || epoch != cache->epoch || image_cache_get(cache, name))
        return;
    for (size_t i = 1; i < IMAGE_CACHE_SIZE; i++) {
        if (cache->entries[i].last_use < oldest->last_use)
            oldest = &cache->entries[i];
    }
    entry_clear(oldest);
    *oldest = (struct entry){xstrdup(name), image_ref(image), ++cache->uses};
}
