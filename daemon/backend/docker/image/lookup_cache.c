#include "daemon/backend/docker/image/lookup_cache.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/memory.h"

struct entry {
    char *name; /* NULL in a free one */
    const struct image *image;
    uint64_t last_use;
};

struct lookup_cache {
    struct entry entries[LOOKUP_CACHE_SIZE];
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

struct lookup_cache *lookup_cache_new(void)
{
    return xcalloc(1, sizeof(struct lookup_cache));
}

void lookup_cache_free(struct lookup_cache *cache)
{
    lookup_cache_reset(cache, false);
    free(cache);
}

void lookup_cache_reset(struct lookup_cache *cache, bool enabled)
{
    for (size_t i = 0; i < LOOKUP_CACHE_SIZE; i++)
        entry_clear(&cache->entries[i]);
    cache->epoch++;
    cache->enabled = enabled;
}

void lookup_cache_forget(struct lookup_cache *cache)
{
    lookup_cache_reset(cache, cache->enabled);
}

uint64_t lookup_cache_epoch(const struct lookup_cache *cache)
{
    return cache->epoch;
}

bool lookup_cache_is_enabled(const struct lookup_cache *cache)
{
    return cache->enabled;
}

const struct image *lookup_cache_get(struct lookup_cache *cache, const char *name)
{
    for (size_t i = 0; i < LOOKUP_CACHE_SIZE; i++) {
        struct entry *entry = &cache->entries[i];

        if (entry->name && strcmp(entry->name, name) == 0) {
            entry->last_use = ++cache->uses;
            return entry->image;
        }
    }
    return NULL;
}

void lookup_cache_put(struct lookup_cache *cache, uint64_t epoch, const char *name,
                      const struct image *image)
{
    struct entry *oldest = &cache->entries[0];

    if (!cache->enabled || epoch != cache->epoch || lookup_cache_get(cache, name))
        return;
    for (size_t i = 1; i < LOOKUP_CACHE_SIZE; i++) {
        if (cache->entries[i].last_use < oldest->last_use)
            oldest = &cache->entries[i];
    }
    entry_clear(oldest);
    *oldest = (struct entry){xstrdup(name), image_ref(image), ++cache->uses};
}
