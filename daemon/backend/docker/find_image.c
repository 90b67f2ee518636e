#include "daemon/backend/docker/find_image.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/backend/delay.h"
#include "daemon/backend/docker/docker.h"
#include "daemon/backend/docker/engine.h"
#include "daemon/backend/docker/image_cache.h"
#include "daemon/backend/docker/unsupported.h"

struct search {
    struct backend_job job;
    struct backend_job *step;
    struct docker *docker;
    const struct settings *settings;
    uint64_t epoch;
    backend_image_fn *done;
    void *context;
};

static void search_free(struct backend_job *job)
{
    struct search *search = (struct search *)job;

    backend_cancel(search->step);
    settings_unref(search->settings);
    free(search);
}

/* Takes the reference to `image`, which may be NULL. */
static void finish(struct search *search, const struct error *error, const struct image *image)
{
    search->step = NULL;
    search->done(search->context, error, image);
    image_unref(image);
    search_free(&search->job);
}

static struct error *not_found(const char *name)
{
    if (strcmp(name, SETTINGS_DEFAULT_IMAGE) == 0 ||
        strcmp(name, SETTINGS_DEFAULT_IMAGE ":latest") == 0)
        return error_new(ERROR_IMAGE_NOT_FOUND,
                         "the engine does not have the default image, %s: build it with "
                         "`make image`",
                         name);
    return error_new(ERROR_IMAGE_NOT_FOUND,
                     "the engine does not have the image %s: get it with `docker pull %s`", name,
                     name);
}

static struct error *check_platform(const char *name, const json_t *image, const char *wanted)
{
    const char *system = reply_string(image, "Os");
    const char *architecture = reply_string(image, "Architecture");

    if ((!*system || strcmp(system, "linux") == 0) &&
        (!*architecture || !*wanted || strcmp(architecture, wanted) == 0))
        return NULL;
    return error_param(ERROR_UNSUPPORTED, "image",
                       "the image %s is for %s/%s: use one that is for linux/%s", name, system,
                       architecture, wanted);
}

static struct error *check_reply(const struct search *search, const struct engine_reply *reply)
{
    const char *name = search->settings->image;

    if (reply->status == REPLY_NOT_FOUND)
        return not_found(name);
    /* The engine redirects a path that has empty or dot segments. */
    if (reply->status == REPLY_MOVED)
        return error_param(ERROR_INVALID_PARAMS, "image",
                           "`%s` cannot name an image: use NAME, NAME:TAG or an id", name);
    if (reply->error)
        return error_copy(reply->error);
    if (!*reply_string(reply->json, "Id"))
        return reply_lacks("the image's id");
    return check_platform(name, reply->json, engine_traits(search->docker->engine)->architecture);
}

static json_t *command_of(const json_t *config)
{
    static const char *const parts[] = {"Entrypoint", "Cmd"};
    json_t *command = xcheck(json_array());

    for (size_t part = 0; part < COUNT_OF(parts); part++) {
        json_t *word;
        size_t i;

        json_array_foreach(json_object_get(config, parts[part]), i, word) {
            if (json_is_string(word))
                json_array_append(command, word);
        }
    }
    return command;
}

static void on_inspected(void *context, const struct engine_reply *reply)
{
    struct search *search = context;
    AUTO_ERROR struct error *error = check_reply(search, reply);
    const json_t *config = json_object_get(reply->json, "Config");
    const struct image *image = NULL;

    if (!error) {
        json_auto_t *command = command_of(config);

        image = image_new(reply_string(reply->json, "Id"), reply_string(config, "User"),
                          reply_string(config, "WorkingDir"), command);
        image_cache_put(search->docker->images, search->epoch, search->settings->image, image);
    }
    finish(search, error, image);
}

static void inspect(struct search *search)
{
    const struct engine_request request = {
        .lane = ENGINE_LOOKUP,
        .method = "GET",
        .path = "/images/{}/json",
        .names = {search->settings->image},
    };

    search->epoch = image_cache_epoch(search->docker->images);
    search->step = engine_call(search->docker->engine, &request, on_inspected, search);
}

static void begin(void *context)
{
    struct search *search = context;
    AUTO_ERROR struct error *error = unsupported_check(search->settings);
    const struct image *image;

    if (error)
        finish(search, error, NULL);
    else if ((image = image_cache_get(search->docker->images, search->settings->image)))
        finish(search, NULL, image_ref(image));
    else
        inspect(search);
}

struct backend_job *find_image(struct backend *backend, const struct settings *settings,
                               backend_progress_fn *progress, backend_image_fn *done, void *context)
{
    struct docker *docker = docker_of(backend);
    struct search *search = xmalloc(sizeof(*search));

    (void)progress;
    *search = (struct search){
        .job = {search_free},
        /* By then, an event that had already arrived has emptied the cache. */
        .step = delay_start(docker->base, 0, begin, search),
        .docker = docker,
        .settings = settings_ref(settings),
        .done = done,
        .context = context,
    };
    return &search->job;
}
