#include "daemon/backend/docker/image/eviction.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/backend/docker/image/fetched_images.h"
#include "daemon/backend/docker/image/lookup_cache.h"
#include "daemon/base/log.h"
#include "daemon/base/timer.h"

/* A burst of changes costs one round. */
#define ROUND_DELAY_SECONDS 0.5
/* No event says that somebody else's container has gone. */
#define RETRY_SECONDS 30.0
#define REMOVE_SECONDS 600.0

struct eviction {
    struct docker *docker;
    uint64_t bound;
    bool may_be_over;
    bool is_due; /* a round has been asked for, and has not begun */
    struct timer *timer;

    /* During a round. */
    struct job *step;
    json_t *spared; /* ids, as keys */
    json_t *index;
    char *removing;
};

static void list_images(struct eviction *eviction);

static void end_round(struct eviction *eviction, bool is_over)
{
    eviction->step = NULL;
    eviction->may_be_over = is_over || eviction->is_due;
    json_decref(TAKE(eviction->spared));
    json_decref(TAKE(eviction->index));
    if (eviction->may_be_over)
        timer_set(eviction->timer, eviction->is_due ? ROUND_DELAY_SECONDS : RETRY_SECONDS);
}

static void on_removed(void *context, const struct engine_reply *reply)
{
    struct eviction *eviction = context;
    AUTO_FREE char *id = TAKE(eviction->removing);
    const json_t *item;
    size_t i;

    lookup_cache_forget(eviction->docker->images);
    if (reply->error) {
        log_debug("the image %s stays: %s", id, reply->error->message);
        json_object_set_new(eviction->spared, id, json_true());
    }
    json_array_foreach(reply->json, i, item) {
        const char *deleted = reply_string(item, "Deleted");

        /* Podman leaves `sha256:` out. */
        if (*deleted && strstr(id, deleted))
            fetched_images_forget(eviction->docker->fetched_images, id);
    }
    list_images(eviction);
}

/*
 * It goes with the last of its names. Nothing is forced, so the engine too protects one that is in
 * use; nor pruned, since its parent need not be this daemon's.
 */
static void remove_name(struct eviction *eviction, const char *id)
{
    json_t *names = json_object_get(json_object_get(eviction->index, id), "names");
    const char *first = json_object_iter_key(json_object_iter(names));
    const char *name = first ? first : id;
    const struct engine_request request = {ENGINE_BACKGROUND, "DELETE", "/images/{}?noprune=1",
                                           .names = {name}, .seconds = REMOVE_SECONDS};
    AUTO_FREE char *attempt = xasprintf("%s %s", id, name);

    /* An engine that says yes and does nothing is not asked for ever. */
    json_object_set_new(eviction->spared, json_object_get(eviction->spared, attempt) ? id : attempt,
                        json_true());
    log_info("removing the image %s, to stay within image_cache", name);
    eviction->removing = xstrdup(id);
    eviction->step = engine_call(eviction->docker->engine, &request, on_removed, eviction);
}

static void on_containers_listed(void *context, const struct engine_reply *reply)
{
    struct eviction *eviction = context;
    struct docker *docker = eviction->docker;
    const json_t *container;
    const char *id;
    size_t i;

    json_array_foreach(reply->json, i, container) {
        id = reply_string(container, "ImageID");
        json_object_set_new(eviction->spared, id, json_true());
        fetched_images_use(docker->fetched_images, id);
    }
    while (
        (id = fetched_images_oldest(docker->fetched_images, eviction->index, eviction->spared)) &&
        docker->listener.needs_image(docker->context, id))
        json_object_set_new(eviction->spared, id, json_true());
    if (id && json_is_array(reply->json) && eviction->bound > 0)
        remove_name(eviction, id);
    else
        end_round(eviction, true);
}

static void on_images_listed(void *context, const struct engine_reply *reply)
{
    const struct engine_request request = {ENGINE_BACKGROUND, "GET", "/containers/json?all=1"};
    struct eviction *eviction = context;
    struct docker *docker = eviction->docker;

    json_decref(eviction->index);
    eviction->index = fetched_images_index(reply);
    if (fetched_images_size(docker->fetched_images, eviction->index) > eviction->bound)
        eviction->step = engine_call(docker->engine, &request, on_containers_listed, eviction);
    else
        end_round(eviction, !eviction->index);
}

static void list_images(struct eviction *eviction)
{
    eviction->step =
        fetched_images_ask(eviction->docker, ENGINE_BACKGROUND, on_images_listed, eviction);
}

static void on_timer(void *context)
{
    struct eviction *eviction = context;

    eviction->is_due = false;
    if (eviction->bound == 0)
        return;
    eviction->spared = xcheck(json_object());
    list_images(eviction);
}

void eviction_retry(struct eviction *eviction)
{
    if (eviction->bound == 0 || !eviction->may_be_over || eviction->is_due)
        return;
    eviction->is_due = true;
    if (!eviction->step)
        timer_set(eviction->timer, ROUND_DELAY_SECONDS);
}

void eviction_review(struct eviction *eviction)
{
    eviction->may_be_over = true;
    eviction_retry(eviction);
}

void eviction_set_bound(struct eviction *eviction, uint64_t bound)
{
    eviction->bound = bound;
    eviction_review(eviction);
}

bool eviction_is_removing(const struct eviction *eviction, const char *id)
{
    return eviction->removing && strcmp(eviction->removing, id) == 0;
}

struct eviction *eviction_new(struct docker *docker, uint64_t bound)
{
    struct eviction *eviction = xmalloc(sizeof(*eviction));

    *eviction = (struct eviction){
        .docker = docker,
        .bound = bound,
        .timer = timer_new(docker->base, on_timer, eviction),
    };
    return eviction;
}

void eviction_free(struct eviction *eviction)
{
    job_cancel(eviction->step);
    json_decref(eviction->spared);
    json_decref(eviction->index);
    free(eviction->removing);
    timer_free(eviction->timer);
    free(eviction);
}
