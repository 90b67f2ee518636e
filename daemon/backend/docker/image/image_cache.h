/* Caches name-to-image look-ups. The engine's events invalidate it, so it needs their stream. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/backend/image.h"

#define IMAGE_CACHE_SIZE 64

struct image_cache;

/* It starts disabled. */
struct image_cache *image_cache_new(void);
void image_cache_free(struct image_cache *cache);

/* Forgets everything, and begins a new epoch. While it is disabled, it keeps nothing. */
void image_cache_reset(struct image_cache *cache, bool enabled);
void image_cache_forget(struct image_cache *cache); /* it stays enabled, or disabled */
uint64_t image_cache_epoch(const struct image_cache *cache);
bool image_cache_is_enabled(const struct image_cache *cache);

/* Borrowed until the cache next changes; or NULL. */
const struct image *image_cache_get(struct image_cache *cache, const char *name);

/*
 * Keeps an answer, if `epoch`, in which the engine was asked, has not ended. A full cache drops the
 * name that was used longest ago.
 */
void image_cache_put(struct image_cache *cache, uint64_t epoch, const char *name,
                     const struct image *image);
