#include "daemon/backend/docker/container/image_probe.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/backend/docker/api/remove.h"
#include "daemon/backend/docker/container/refusal.h"
#include "daemon/backend/docker/image/image_file.h"
#include "daemon/backend/docker/spec/container_mounts.h"
#include "daemon/base/delay.h"
#include "daemon/settings/path.h"

#define MAX_IMAGES 64
#define MAX_VOLUMES 256
#define HOME_PREFIX "HOME="
#define PASSWD "/etc/passwd"
#define GROUP "/etc/group"

struct surveys {
    json_t *images; /* ids to {volumes, home, and files by path}, the oldest first */
};

struct visit {
    struct chain chain;
    struct docker *docker;
    const struct container_spec *spec;
    json_t *known;
    const char *reading;
    survey_fn *done;
};

static void read_next(struct visit *visit);

struct surveys *surveys_new(void)
{
    struct surveys *surveys = xmalloc(sizeof(*surveys));

    surveys->images = xcheck(json_object());
    return surveys;
}

void surveys_free(struct surveys *surveys)
{
    json_decref(surveys->images);
    free(surveys);
}

static void remember(struct surveys *surveys, const char *id, json_t *known)
{
    if (json_object_size(surveys->images) >= MAX_IMAGES)
        json_object_del(surveys->images, json_object_iter_key(json_object_iter(surveys->images)));
    json_object_set(surveys->images, id, known);
}

static void visit_clear(void *chain)
{
    struct visit *visit = chain;

    json_decref(visit->known);
}

static const char *user_of(const struct container_spec *spec)
{
    return spec->settings->user ? spec->settings->user : spec->image->user;
}

static struct error *resolve_user(const struct visit *visit, struct image_user *user)
{
    const struct container_spec *spec = visit->spec;
    const char *images_user = spec->image->user ? spec->image->user : "root";
    bool is_images = !spec->settings->user || strcmp(spec->settings->user, images_user) == 0;
    const struct image_accounts accounts = {
        .passwd = reply_string(visit->known, PASSWD),
        .group = reply_string(visit->known, GROUP),
        .home = is_images ? json_string_value(json_object_get(visit->known, "home")) : NULL,
    };

    if (!layout_needs_user(spec->settings))
        return NULL;
    return image_user_resolve(user_of(spec), &accounts, user);
}

static void finish(void *context, const struct error *error)
{
    struct visit *visit = context;
    struct survey survey = {.volumes = json_object_get(visit->known, "volumes")};
    AUTO_ERROR struct error *unresolved = error ? NULL : resolve_user(visit, &survey.user);

    visit->done(visit->chain.context, error ? error : unresolved, &survey);
    free(survey.user.home);
    chain_free(visit);
}

/* The next file that is needed and not known, or NULL. */
static const char *missing_file(const struct visit *visit)
{
    const char *user = user_of(visit->spec);
    const char *colon = user ? strchr(user, ':') : NULL;
    bool names_group = colon && colon[1 + strspn(colon + 1, VALUE_DIGITS)];

    if (!layout_needs_user(visit->spec->settings))
        return NULL;
    if (!json_object_get(visit->known, PASSWD))
        return PASSWD;
    return names_group && !json_object_get(visit->known, GROUP) ? GROUP : NULL;
}

static void on_read(void *context, const struct error *error, const char *text)
{
    struct visit *visit = context;

    if (error) {
        finish(visit, error);
        return;
    }
    json_object_set_new(visit->known, visit->reading, json_string_nocheck(text));
    read_next(visit);
}

static void read_next(struct visit *visit)
{
    const char *name = visit->spec->name;

    visit->reading = missing_file(visit);
    if (visit->reading)
        visit->chain.step = image_file_read(visit->docker, name, visit->reading, on_read, visit);
    else
        visit->chain.step = remove_container(visit->docker, OWNED_SANDBOX, name, finish, visit);
}

static void on_container_made(void *context, const struct engine_reply *reply)
{
    struct visit *visit = context;
    AUTO_ERROR struct error *error = refusal_explain(reply, visit->spec);

    if (error)
        finish(visit, error);
    else
        read_next(visit);
}

static void make_container(struct visit *visit)
{
    const struct container_spec *spec = visit->spec;
    json_auto_t *body =
        container_body_for_survey(&visit->docker->ownership, spec->image->id,
                                  json_object_get(visit->known, "volumes"), spec->settings);
    enum engine_lane lane = spec->background ? ENGINE_BACKGROUND : ENGINE_FOREGROUND;
    const struct engine_request request = {lane, "POST", "/containers/create?name={}",
                                           .names = {spec->name}, .json = body};

    visit->chain.step = engine_call(visit->docker->engine, &request, on_container_made, visit);
}

static void look_inside(void *context)
{
    struct visit *visit = context;

    if (missing_file(visit) || container_mounts_need_trial(visit->spec->settings))
        make_container(visit);
    else
        finish(visit, NULL);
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

static void on_inspected(void *context, const struct engine_reply *reply)
{
    struct visit *visit = context;
    AUTO_ERROR struct error *error = refusal_explain(reply, visit->spec);

    visit->known = xcheck(json_pack("{s:[]}", "volumes"));
    if (!error)
        error = read_config(json_object_get(reply->json, "Config"), visit->known);
    if (error) {
        finish(visit, error);
        return;
    }
    remember(visit->docker->surveys, visit->spec->image->id, visit->known);
    look_inside(visit);
}

struct job *survey_start(struct docker *docker, const struct container_spec *spec, survey_fn *done,
                         void *context)
{
    struct visit *visit = chain_new(sizeof(*visit), visit_clear, NULL, context);
    const struct engine_request request = {ENGINE_LOOKUP, "GET", "/images/{}/json",
                                           .names = {spec->image->id}};

    visit->docker = docker;
    visit->spec = spec;
    visit->known = json_incref(json_object_get(docker->surveys->images, spec->image->id));
    visit->done = done;
    visit->chain.step = visit->known ? delay_start(docker->base, 0, look_inside, visit)
                                     : engine_call(docker->engine, &request, on_inspected, visit);
    return &visit->chain.job;
}
