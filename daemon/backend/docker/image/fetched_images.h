/*
 * The images that this daemon's pulls and builds brought, which alone it may ever remove. They are
 * remembered across restarts. A build brings one for each step, and perhaps its FROM.
 */
#pragma once

#include "daemon/backend/docker/api/context.h"

struct fetched_images *fetched_images_new(struct event_base *base, struct store *store);
void fetched_images_free(struct fetched_images *fetched);

/* Lists every image, those of a build's steps too. */
struct job *fetched_images_ask(struct docker *docker, enum engine_lane lane, engine_reply_fn *done,
                               void *context);

/*
 * A new object for the reply to that, or NULL if it has no list. It has, by id, each image's
 * `names`, `parent` and `size`, which is less its parent's.
 */
json_t *fetched_images_index(const struct engine_reply *reply);

/* Takes note of what a fetch of the image `id` has added, from the indexes before and after it. */
void fetched_images_add(struct fetched_images *fetched, const char *id, const json_t *before,
                        const json_t *after);

/* Forgets those that somebody else has removed. The index was asked for at that wall-clock time. */
void fetched_images_forget_missing(struct fetched_images *fetched, const json_t *index,
                                   double asked_at);

/* Both accept the id of any image. */
void fetched_images_use(struct fetched_images *fetched, const char *id);
void fetched_images_forget(struct fetched_images *fetched, const char *id);

/* The bytes that those in `index` take. */
uint64_t fetched_images_size(const struct fetched_images *fetched, const json_t *index);

/*
 * The id of the least recently used in `index` that is not a key of `spared`, that no image rests
 * on, and that nobody else has given a name; or NULL. It is borrowed from `index`.
 */
const char *fetched_images_oldest(const struct fetched_images *fetched, const json_t *index,
                                  const json_t *spared);

/* The back end's `measure_images`. */
struct job *fetched_images_measure(struct backend *backend, backend_sizes_fn *done, void *context);
