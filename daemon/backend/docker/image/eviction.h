/* Keeps the images of fetched_images.h within `image_cache`, by removing one at a time. */
#pragma once

#include "daemon/backend/docker/api/context.h"

struct eviction *eviction_new(struct docker *docker, uint64_t bound);
void eviction_free(struct eviction *eviction);

/* 0 is none. */
void eviction_set_bound(struct eviction *eviction, uint64_t bound);

/* There may be more images than before. */
void eviction_review(struct eviction *eviction);

/* An image that had to stay may be free to go. */
void eviction_retry(struct eviction *eviction);

/* Whether the engine is removing this image, so that no container can be made of it. */
bool eviction_is_removing(const struct eviction *eviction, const char *id);
