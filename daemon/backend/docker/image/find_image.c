#include "daemon/backend/docker/image/find_image.h"

#include <sha2.h>
#include <string.h>

#include "daemon/backend/docker/api/context.h"
#include "daemon/backend/docker/image/eviction.h"
#include "daemon/backend/docker/image/fetched_images.h"
#include "daemon/backend/docker/image/fetches.h"
#include "daemon/backend/docker/image/lookup_cache.h"
#include "daemon/backend/docker/image/pull_name.h"
#include "daemon/backend/docker/spec/guest_archive.h"
#include "daemon/base/delay.h"
#include "daemon/settings/image_name.h"

#define ID_LENGTH 64
#define REMOVAL_POLL_SECONDS 0.1

struct search {
    struct chain chain;
    struct docker *docker;
    const struct settings *settings;
    char *name;
    uint64_t epoch;
    bool asked_again;
    bool fetched;
    backend_progress_fn *progress;
    backend_image_fn *done;
};

static void begin(void *context);
static void inspect(struct search *search);

static void search_clear(void *chain)
{
    struct search *search = chain;

    settings_unref(search->settings);
}

/* Takes the reference to `image`, which may be NULL. */
static void finish(struct search *search, const struct error *error, const struct image *image)
{
    struct docker *docker = search->docker;

    if (image && eviction_is_removing(docker->eviction, image->id)) {
        image_unref(image);
        search->fetched = false;
        search->chain.step = delay_start(docker->base, REMOVAL_POLL_SECONDS, begin, search);
        return;
    }
    /* The warm pool's look-ups, which take no progress, are no use of it. */
    if (image && search->progress)
        fetched_images_use(docker->fetched_images, image->id);
    search->done(search->chain.context, error, image);
    image_unref(image);
    chain_free(search);
}

static struct error *not_found(const struct search *search)
{
    const char *name = search->name;

    if (search->fetched)
        return error_new(ERROR_IMAGE_NOT_FOUND,
                         "the engine does not have the image %s, though it just %s it: try again",
                         name, search->settings->dockerfile_dir ? "built" : "pulled");
    if (image_name_same(name, SETTINGS_DEFAULT_IMAGE))
        return error_new(ERROR_IMAGE_NOT_FOUND,
                         "the engine does not have the default image, %s: build it with "
                         "`sandboxd-image`, or in a checkout with `make image`",
                         name);
    if (!pull_name_is_pullable(name))
        return error_new(ERROR_IMAGE_NOT_FOUND,
                         "the engine does not have the image %s, and ids and sandboxd's own names "
                         "are never pulled: build it, or name another with its tag",
                         name);
    return error_new(ERROR_IMAGE_NOT_FOUND,
                     "the engine does not have the image %s, and `pull` is `never`: get it with "
                     "`docker pull %s`",
                     name, name);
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

/* A pull for that platform would move the image's tag from under all who use it. */
static struct error *check_asked_platform(const struct search *search, const json_t *image)
{
    const char *platform = search->settings->platform;
    const char *variant = reply_string(image, "Variant");
    AUTO_FREE char *found =
        xasprintf("%s/%s", reply_string(image, "Os"), reply_string(image, "Architecture"));
    size_t length = strlen(found);

    if (strncmp(platform, found, length) == 0 &&
        (!platform[length] ||
         (platform[length] == '/' && (!*variant || !strcmp(platform + length + 1, variant)))))
        return NULL;
    return error_param(ERROR_UNSUPPORTED, "platform",
                       "the image %s is for %s%s%s: name the one for %s by its own digest, or by "
                       "a tag of its own",
                       search->name, found, *variant ? "/" : "", variant, platform);
}

/* The cache goes by name alone, and so holds only images for the engine's own platform. */
static bool uses_cache(const struct search *search)
{
    const char *platform = search->settings->platform;
    const char *own = engine_features(search->docker->engine)->architecture;

    return !platform || (own && strcmp(strchr(platform, '/') + 1, own) == 0);
}

static struct error *check_reply(const struct search *search, const struct engine_reply *reply)
{
    const char *name = search->name;

    if (reply->status == REPLY_NOT_FOUND)
        return not_found(search);
    /* The engine redirects a path that has empty or dot segments. */
    if (reply->status == REPLY_MOVED)
        return error_param(ERROR_INVALID_PARAMS, "image",
                           "`%s` cannot name an image: use NAME, NAME:TAG or an id", name);
    if (reply->error)
        return error_copy(reply->error);
    if (!*reply_string(reply->json, "Id"))
        return reply_lacks("the image's id");
    if (search->settings->platform)
        return check_asked_platform(search, reply->json);
    return check_platform(name, reply->json, engine_features(search->docker->engine)->architecture);
}

static json_t *command_of(const json_t *config, const char *part)
{
    json_t *command = xcheck(json_array());
    json_t *word;
    size_t i;

    json_array_foreach(json_object_get(config, part), i, word) {
        if (json_is_string(word))
            json_array_append(command, word);
    }
    /* Podman's snapshot of an image with no command has the container's. */
    if (json_array_size(command) == 1 &&
        strcmp(json_string_value(json_array_get(command, 0)), GUEST_ARCHIVE_PATH) == 0)
        json_array_clear(command);
    return command;
}

static void accept_reply(struct search *search, const struct engine_reply *reply)
{
    AUTO_ERROR struct error *error = check_reply(search, reply);
    const json_t *config = json_object_get(reply->json, "Config");
    const struct image *image = NULL;

    if (!error) {
        json_auto_t *entrypoint = command_of(config, "Entrypoint");
        json_auto_t *arguments = command_of(config, "Cmd");
        json_auto_t *details = xcheck(json_pack("{sO* sO*}", "Env", json_object_get(config, "Env"),
                                                "Volumes", json_object_get(config, "Volumes")));

        image = image_new(reply_string(reply->json, "Id"), reply_string(config, "User"),
                          reply_string(config, "WorkingDir"), entrypoint, arguments, details);
        if (uses_cache(search))
            lookup_cache_put(search->docker->images, search->epoch, search->name, image);
    }
    finish(search, error, image);
}

static void on_progress(void *context, struct bytes text)
{
    struct search *search = context;

    search->progress(search->chain.context, text);
}

static void on_fetched(void *context, const struct error *error)
{
    struct search *search = context;

    search->fetched = true;
    if (error)
        finish(search, error, NULL);
    else
        inspect(search);
}

static void fetch(struct search *search)
{
    search->chain.step =
        fetches_wait(search->docker->fetches, search->name, search->settings->dockerfile_dir,
                     search->progress ? on_progress : NULL, on_fetched, search);
}

static bool may_fetch(const struct search *search)
{
    return search->settings->dockerfile_dir ||
           (strcmp(search->settings->pull, "never") != 0 && pull_name_is_pullable(search->name));
}

/* The warm pool, which takes no progress, looks again after each pull and build. */
static bool must_fetch(const struct search *search)
{
    const struct settings *settings = search->settings;

    if (!search->progress || !may_fetch(search))
        return false;
    return settings->dockerfile_dir ? !settings->image : strcmp(settings->pull, "always") == 0;
}

static void on_inspected(void *context, const struct engine_reply *reply)
{
    struct search *search = context;

    if (reply->status != REPLY_NOT_FOUND || search->fetched || !may_fetch(search)) {
        accept_reply(search, reply);
    } else if (!search->asked_again &&
               search->epoch != lookup_cache_epoch(search->docker->images)) {
        /* Another call's pull or build may have ended while this answer was on its way. */
        search->asked_again = true;
        inspect(search);
    } else {
        fetch(search);
    }
}

static void inspect(struct search *search)
{
    const struct lookup_cache *cache = search->docker->images;
    struct engine_request request = {ENGINE_LOOKUP, "GET", "/images/{}/json",
                                     .names = {search->name}};

    search->epoch = lookup_cache_epoch(cache);
    /* An answer that the cache would keep is as good for a search that began after it was asked. */
    request.edition = lookup_cache_is_enabled(cache) ? search->epoch : 0;
    search->chain.step = engine_call(search->docker->engine, &request, on_inspected, search);
}

static struct error *check_settings(const struct settings *settings)
{
    const char *name = settings->image;

    if (settings->dockerfile_dir && name &&
        (strchr(name, '@') || (image_name_may_be_id(name) && strlen(name) >= ID_LENGTH)))
        return error_param(ERROR_INVALID_PARAMS, "image",
                           "a build cannot be given a digest or an id, as in %s: beside "
                           "`dockerfile_dir`, write NAME or NAME:TAG",
                           name);
    return NULL;
}

static void begin(void *context)
{
    struct search *search = context;
    AUTO_ERROR struct error *error = check_settings(search->settings);
    const struct image *image;

    if (error)
        finish(search, error, NULL);
    else if (must_fetch(search))
        fetch(search);
    else if (uses_cache(search) && (image = lookup_cache_get(search->docker->images, search->name)))
        finish(search, NULL, image_ref(image));
    else
        inspect(search);
}

static char *name_of_build(const struct ownership *ownership, const char *folder)
{
    char digest[SHA256_DIGEST_STRING_LENGTH];

    SHA256Data((const uint8_t *)folder, strlen(folder), digest);
    return xasprintf("sandboxd-build/%s:%.32s", ownership->owner, digest);
}

struct job *find_image(struct backend *backend, const struct settings *settings,
                       backend_progress_fn *progress, backend_image_fn *done, void *context)
{
    struct docker *docker = docker_of(backend);
    struct search *search = chain_new(sizeof(*search), search_clear, NULL, context);

    search->docker = docker;
    search->settings = settings_ref(settings);
    search->name = chain_own(
        search, settings->image ? xstrdup(settings->image)
                                : name_of_build(&docker->ownership, settings->dockerfile_dir));
    search->progress = progress;
    search->done = done;
    /* By then, an event that had already arrived has emptied the cache. */
    search->chain.step = delay_start(docker->base, 0, begin, search);
    return &search->chain.job;
}
