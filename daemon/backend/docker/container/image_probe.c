#include "daemon/backend/docker/container/image_probe.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/backend/docker/api/remove.h"
#include "daemon/backend/docker/container/refusal.h"
#include "daemon/backend/docker/image/image_file.h"
#include "daemon/backend/docker/spec/container_mounts.h"
#include "daemon/backend/docker/spec/create_request.h"
#include "daemon/base/delay.h"
#include "daemon/settings/path.h"

#define MAX_IMAGES 64
#define MAX_VOLUMES 256
#define HOME_PREFIX "HOME="
#define PASSWD "/etc/passwd"
#define GROUP "/etc/group"

struct image_probe_cache {
    json_t *images; /* ids to {volumes, home, and files by path}, the oldest first */
    LIST_HEAD(, image_probe) probes;
};

struct image_probe {
    struct chain chain;
    struct docker *docker;
    const struct container_spec *spec;
    json_t *known;
    const char *reading;
    bool is_reader;                   /* it has, or is making, a container to read files from */
    const struct image_probe *awaits; /* a reader of the same image */
    image_probe_fn *done;
    LIST_ENTRY(image_probe) entry;
};

static void read_next(struct image_probe *probe);
static void read_files_if_needed(void *context);

struct image_probe_cache *image_probe_cache_new(void)
{
    struct image_probe_cache *cache = xmalloc(sizeof(*cache));

    cache->images = xcheck(json_object());
    LIST_INIT(&cache->probes);
    return cache;
}

void image_probe_cache_free(struct image_probe_cache *cache)
{
    json_decref(cache->images);
    free(cache);
}

static void remember(struct image_probe_cache *cache, const char *id, json_t *known)
{
    if (json_object_size(cache->images) >= MAX_IMAGES)
        json_object_del(cache->images, json_object_iter_key(json_object_iter(cache->images)));
    json_object_set(cache->images, id, known);
}

static void stop_reading(struct image_probe *reader)
{
    struct image_probe *probe;

    if (!TAKE_LEAVING(reader->is_reader, false))
        return;
    LIST_FOREACH(probe, &reader->docker->probed_images->probes, entry) {
        if (probe->awaits != reader)
            continue;
        probe->awaits = NULL;
        probe->chain.step = delay_start(probe->docker->base, 0, read_files_if_needed, probe);
    }
}

/* A call must not wait for work in the background, which gives way to every other. */
static const struct image_probe *find_reader(const struct image_probe *probe)
{
    const struct image_probe *other;

    LIST_FOREACH(other, &probe->docker->probed_images->probes, entry)
        if (other->is_reader && other->known == probe->known &&
            (probe->spec->background || !other->spec->background))
            break;
    return other;
}

static void probe_clear(void *chain)
{
    struct image_probe *probe = chain;

    LIST_REMOVE(probe, entry);
    stop_reading(probe);
    json_decref(probe->known);
}

static const char *user_of(const struct container_spec *spec)
{
    return spec->settings->user ? spec->settings->user : spec->image->user;
}

static struct error *resolve_user(const struct image_probe *probe, struct image_user *user)
{
    const struct container_spec *spec = probe->spec;
    const char *images_user = spec->image->user ? spec->image->user : "root";
    bool is_images = !spec->settings->user || strcmp(spec->settings->user, images_user) == 0;
    const struct image_accounts accounts = {
        .passwd = reply_string(probe->known, PASSWD),
        .group = reply_string(probe->known, GROUP),
        .home = is_images ? json_string_value(json_object_get(probe->known, "home")) : NULL,
    };

    if (!layout_needs_user(spec->settings))
        return NULL;
    return image_user_resolve(user_of(spec), &accounts, user);
}

static void finish(void *context, const struct error *error)
{
    struct image_probe *probe = context;
    struct image_facts facts = {.volumes = json_object_get(probe->known, "volumes")};
    AUTO_ERROR struct error *unresolved = error ? NULL : resolve_user(probe, &facts.user);

    probe->done(probe->chain.context, error ? error : unresolved, &facts);
    free(facts.user.home);
    chain_free(probe);
}

/* The next file that is needed and not known, or NULL. */
static const char *missing_file(const struct image_probe *probe)
{
    const char *user = user_of(probe->spec);
    const char *colon = user ? strchr(user, ':') : NULL;
    bool names_group = colon && colon[1 + strspn(colon + 1, VALUE_DIGITS)];

    if (!layout_needs_user(probe->spec->settings))
        return NULL;
    if (!json_object_get(probe->known, PASSWD))
        return PASSWD;
    return names_group && !json_object_get(probe->known, GROUP) ? GROUP : NULL;
}

static void on_read(void *context, const struct error *error, const char *text)
{
    struct image_probe *probe = context;

    if (error) {
        finish(probe, error);
        return;
    }
    json_object_set_new(probe->known, probe->reading, json_string_nocheck(text));
    read_next(probe);
}

static void read_next(struct image_probe *probe)
{
    const char *name = probe->spec->name;

    probe->reading = missing_file(probe);
    if (probe->reading) {
        probe->chain.step = image_file_read(probe->docker, name, probe->reading, on_read, probe);
        return;
    }
    stop_reading(probe);
    probe->chain.step = remove_container(probe->docker, OWNED_SANDBOX, name, finish, probe);
}

static void on_container_made(void *context, const struct engine_reply *reply)
{
    struct image_probe *probe = context;
    AUTO_ERROR struct error *error = refusal_explain(reply, probe->spec);

    if (error)
        finish(probe, error);
    else
        read_next(probe);
}

static void make_container(struct image_probe *probe)
{
    const struct container_spec *spec = probe->spec;
    json_auto_t *body =
        container_body_for_probe(&probe->docker->ownership, spec->image->id,
                                 json_object_get(probe->known, "volumes"), spec->settings);
    enum engine_lane lane = spec->background ? ENGINE_BACKGROUND : ENGINE_FOREGROUND;

    probe->chain.step = create_request_send(probe->docker->engine, lane, spec->name, body,
                                            on_container_made, probe);
}

static void read_files_if_needed(void *context)
{
    struct image_probe *probe = context;

    probe->chain.step = NULL;
    if (missing_file(probe) && (probe->awaits = find_reader(probe)))
        return;
    probe->is_reader = missing_file(probe) != NULL;
    if (probe->is_reader || container_mounts_need_trial(probe->spec->settings))
        make_container(probe);
    else
        finish(probe, NULL);
}

static struct error *read_volumes(const json_t *declared, json_t *volumes)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)declared, key, value) {
        AUTO_FREE char *absolute = xasprintf("/%s", key);
        AUTO_FREE char *path = NULL;
        AUTO_ERROR struct error *error = path_parse("image", absolute, &path);

        if (error || json_array_size(volumes) >= MAX_VOLUMES)
            return error_param(ERROR_UNSUPPORTED, "image",
                               "the image's VOLUME %s cannot be mounted: use an image with at most "
                               "%d of them, each a plain path",
                               key, MAX_VOLUMES);
        json_array_append_new(volumes, json_string(path));
    }
    return NULL;
}

static struct error *read_config(const json_t *config, json_t *known)
{
    const json_t *variables = json_object_get(config, "Env");

    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = json_string_value(json_array_get(variables, i));

        if (variable && strncmp(variable, HOME_PREFIX, strlen(HOME_PREFIX)) == 0)
            json_object_set_new(known, "home", json_string(variable + strlen(HOME_PREFIX)));
    }
    return read_volumes(json_object_get(config, "Volumes"), json_object_get(known, "volumes"));
}

static void begin(void *context)
{
    struct image_probe *probe = context;
    struct image_probe_cache *cache = probe->docker->probed_images;
    const struct image *image = probe->spec->image;

    probe->known = json_incref(json_object_get(cache->images, image->id));
    if (!probe->known) {
        probe->known = xcheck(json_pack("{s:[]}", "volumes"));

        AUTO_ERROR struct error *error = read_config(image->details, probe->known);
        if (error) {
            finish(probe, error);
            return;
        }
        remember(cache, image->id, probe->known);
    }
    read_files_if_needed(probe);
}

struct job *image_probe_start(struct docker *docker, const struct container_spec *spec,
                              image_probe_fn *done, void *context)
{
    struct image_probe *probe = chain_new(sizeof(*probe), probe_clear, NULL, context);

    probe->docker = docker;
    probe->spec = spec;
    probe->done = done;
    LIST_INSERT_HEAD(&docker->probed_images->probes, probe, entry);
    probe->chain.step = delay_start(docker->base, 0, begin, probe);
    return &probe->chain.job;
}
