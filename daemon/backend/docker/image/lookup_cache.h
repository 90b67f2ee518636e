/* Caches name-to-image look-ups. The engine's events invalidate it, so it needs their stream. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/backend/image.h"

#define LOOKUP_CACHE_SIZE 64

struct lookup_cache;

/* It starts disabled. */
struct lookup_cache *lookup_cache_new(void);
void lookup_cache_free(struct lookup_cache *cache);

/* Forgets everything, and begins a new epoch. While it is disabled, it keeps nothing. */
void lookup_cache_reset(struct lookup_cache *cache, bool enabled);
void lookup_cache_forget(struct lookup_cache *cache); /* it stays enabled, or disabled */
uint64_t lookup_cache_epoch(const struct lookup_cache *cache);
bool lookup_cache_is_enabled(const struct lookup_cache *cache);

/* Borrowed until the cache next changes; or NULL. */
const struct image *lookup_cache_get(struct lookup_cache *cache, const char *name);

/*
 * Keeps an answer, if `epoch`, in which the engine was asked, has not ended. A full cache drops the
 * name that was used longest ago.
 */
void lookup_cache_put(struct lookup_cache *cache, uint64_t epoch, const char *name,
                      const struct image *image);
