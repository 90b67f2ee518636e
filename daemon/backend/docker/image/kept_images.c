#include "daemon/backend/docker/image/kept_images.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/delay.h"
#include "daemon/base/log.h"
#include "daemon/settings/image_name.h"

#define ID_PREFIX "sha256:"
/* A burst of removals costs one review. */
#define REVIEW_DELAY_SECONDS 1.0

struct kept_images {
    struct docker *docker;
    char *repository;
    json_t *settled;    /* the ids that have the tag, or need none */
    struct job *review; /* or the delay before one */
    bool stale;         /* something has changed since that began */
    bool retired;
};

static bool starts_with(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_needed(const struct kept_images *kept)
{
    return engine_features(kept->docker->engine)->drops_untagged_images;
}

/* Tagging one image. */

struct tagging {
    struct chain chain;
    struct kept_images *kept;
    char *id;
};

/* An image that has no name must get none: taking that away again would delete it. */
static bool may_lose_its_name(const json_t *image)
{
    const json_t *names = json_object_get(image, "RepoTags");

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (name && !strchr(name, '@') && !image_name_is_snapshot(name))
            return true;
    }
    return false;
}

static void on_tagged(void *context, const struct engine_reply *reply)
{
    struct tagging *tagging = context;

    if (!reply->error)
        json_object_set_new(tagging->kept->settled, tagging->id, json_true());
    chain_finish(tagging, reply->status == REPLY_NOT_FOUND ? NULL : reply->error);
}

static void on_inspected(void *context, const struct engine_reply *reply)
{
    struct tagging *tagging = context;
    struct kept_images *kept = tagging->kept;
    const struct engine_request request = {
        ENGINE_LOOKUP, "POST", "/images/{}/tag?repo={}&tag={}",
        .names = {tagging->id, kept->repository, tagging->id + strlen(ID_PREFIX)},
        .edition = ENGINE_ANY_EDITION};

    if (!reply->error && may_lose_its_name(reply->json))
        tagging->chain.step = engine_call(kept->docker->engine, &request, on_tagged, tagging);
    else
        on_tagged(tagging, reply);
}

struct job *kept_images_add(struct kept_images *kept, const char *id, job_done_fn *done,
                            void *context)
{
    if (!is_needed(kept) || !starts_with(id, ID_PREFIX) || json_object_get(kept->settled, id))
        return NULL;

    struct tagging *tagging = chain_new(sizeof(*tagging), NULL, done, context);
    const struct engine_request request = {ENGINE_LOOKUP, "GET", "/images/{}/json", .names = {id},
                                           .edition = ENGINE_ANY_EDITION};

    tagging->kept = kept;
    tagging->id = chain_own(tagging, xstrdup(id));
    tagging->chain.step = engine_call(kept->docker->engine, &request, on_inspected, tagging);
    return &tagging->chain.job;
}

/* Making the tags match the containers. */

struct review {
    struct chain chain;
    struct kept_images *kept;
    json_t *untagged; /* the ids that are in use, and once the tags are known, lack one */
    json_t *unused;   /* tags */
};

static void review_clear(void *chain)
{
    struct review *review = chain;

    json_decref(review->untagged);
    json_decref(review->unused);
}

static void go_on(void *context, const struct error *error);

/* The last tag of an image that someone else's container uses stays until a later review. */
static void on_untagged(void *context, const struct engine_reply *reply)
{
    bool gone_or_in_use = reply->status == REPLY_NOT_FOUND || reply->status == REPLY_CONFLICT;

    go_on(context, gone_or_in_use ? NULL : reply->error);
}

static void go_on(void *context, const struct error *error)
{
    struct review *review = context;
    struct job *step = NULL;
    const char *key;

    while (!error && !step && (key = json_object_iter_key(json_object_iter(review->untagged)))) {
        json_object_del(review->kept->settled, key);
        step = kept_images_add(review->kept, key, go_on, review);
        json_object_del(review->untagged, key);
    }
    if (!error && !step && (key = json_string_value(json_array_get(review->unused, 0)))) {
        step = engine_ask(review->kept->docker->engine, "DELETE", "/images/{}?noprune=1", key,
                          on_untagged, review);
        json_array_remove(review->unused, 0);
    }
    if (step)
        review->chain.step = step;
    else
        chain_finish(review, error);
}

static void on_tags_listed(void *context, const struct engine_reply *reply)
{
    struct review *review = context;
    struct kept_images *kept = review->kept;

    for (size_t i = 0; i < json_array_size(reply->json); i++) {
        const char *id = reply_string(json_array_get(reply->json, i), "Id");

        if (json_object_del(review->untagged, id) == 0 || !starts_with(id, ID_PREFIX))
            continue;
        json_object_del(kept->settled, id);
        json_array_append_new(review->unused,
                              json_sprintf("%s:%s", kept->repository, id + strlen(ID_PREFIX)));
    }
    go_on(review, reply->error);
}

static void on_containers_listed(void *context, const struct engine_reply *reply)
{
    struct review *review = context;
    struct docker *docker = review->kept->docker;
    AUTO_FREE char *filter = xasprintf("{\"reference\":[\"%s\"]}", review->kept->repository);
    const struct engine_request request = {ENGINE_BACKGROUND, "GET", "/images/json?filters={}",
                                           .names = {filter}};
    const char *id;
    json_t *value;
    void *next;

    if (reply->error) {
        chain_finish(review, reply->error);
        return;
    }
    for (size_t i = 0; i < json_array_size(reply->json); i++) {
        json_t *container = json_array_get(reply->json, i);
        const char *name =
            json_string_value(json_array_get(json_object_get(container, "Names"), 0));

        if (starts_with(name, "/") && ownership_covers(&docker->ownership, OWNED_SANDBOX, name + 1,
                                                       json_object_get(container, "Labels")))
            json_object_set_new(review->untagged, reply_string(container, "ImageID"), json_true());
    }
    json_object_foreach_safe(review->kept->settled, next, id, value) {
        if (!json_object_get(review->untagged, id))
            json_object_del(review->kept->settled, id);
    }
    review->chain.step = engine_call(docker->engine, &request, on_tags_listed, review);
}

static struct job *review_start(struct kept_images *kept, job_done_fn *done, void *context)
{
    struct review *review = chain_new(sizeof(*review), review_clear, done, context);
    AUTO_FREE char *filter = ownership_filter(&kept->docker->ownership);
    const struct engine_request request = {ENGINE_BACKGROUND, "GET",
                                           "/containers/json?all=1&filters={}", .names = {filter}};

    review->kept = kept;
    review->untagged = xcheck(json_object());
    review->unused = xcheck(json_array());
    review->chain.step = engine_call(kept->docker->engine, &request, on_containers_listed, review);
    return &review->chain.job;
}

static void on_reviewed(void *context, const struct error *error)
{
    struct kept_images *kept = context;

    kept->review = NULL;
    if (error && error->kind != ERROR_ENGINE_UNAVAILABLE)
        log_warning("cannot update the tags of %s: %s", kept->repository, error->message);
    if (kept->stale)
        kept_images_review(kept);
}

static void on_due(void *context)
{
    struct kept_images *kept = context;

    kept->stale = false;
    kept->review = review_start(kept, on_reviewed, kept);
}

void kept_images_review(struct kept_images *kept)
{
    kept->stale = true;
    if (is_needed(kept) && !kept->review && !kept->retired)
        kept->review = delay_start(kept->docker->base, REVIEW_DELAY_SECONDS, on_due, kept);
}

struct job *kept_images_retire(struct kept_images *kept, job_done_fn *done, void *context)
{
    job_cancel(TAKE(kept->review));
    kept->retired = true;
    return is_needed(kept) ? review_start(kept, done, context) : NULL;
}

struct kept_images *kept_images_new(struct docker *docker)
{
    struct kept_images *kept = xmalloc(sizeof(*kept));

    *kept = (struct kept_images){
        .docker = docker,
        .repository = xasprintf("sandboxd-keep/%s", docker->ownership.owner),
        .settled = xcheck(json_object()),
    };
    return kept;
}

void kept_images_free(struct kept_images *kept)
{
    job_cancel(kept->review);
    json_decref(kept->settled);
    free(kept->repository);
    free(kept);
}
