#include "daemon/backend/docker/create.h"

#include <stdlib.h>

#include "daemon/backend/docker/container_body.h"
#include "daemon/backend/docker/engine.h"
#include "daemon/backend/docker/guest_volume.h"

struct creation {
    struct backend_job job;
    struct backend_job *step;
    struct docker *docker;
    enum engine_lane lane;
    char *name;
    const struct image *image;
    const struct settings *settings;
    struct enforcement enforcement;
    backend_create_fn *done;
    void *context;
};

static void send_create(struct creation *creation);

static void creation_free(struct backend_job *job)
{
    struct creation *creation = (struct creation *)job;

    backend_cancel(creation->step);
    free(creation->name);
    image_unref(creation->image);
    settings_unref(creation->settings);
    enforcement_clear(&creation->enforcement);
    free(creation);
}

static void finish(struct creation *creation, const struct error *error,
                   const struct container_facts *facts)
{
    creation->step = NULL;
    creation->done(creation->context, error, facts);
    creation_free(&creation->job);
}

static void succeed(struct creation *creation, const json_t *created)
{
    struct enforcement *enforcement = &creation->enforcement;
    const json_t *warnings = json_object_get(created, "Warnings");
    const struct container_facts facts = {
        .id = reply_string(created, "Id"),
        .cpus = enforcement->capped_cpus,
        .unenforced = enforcement->unenforced,
        .warnings = enforcement->warnings,
    };

    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *words = json_string_value(json_array_get(warnings, i));

        if (words && *words)
            enforcement_note_warning(enforcement, words);
    }
    finish(creation, NULL, &facts);
}

static struct error *check_reply(const struct creation *creation, const struct engine_reply *reply)
{
    if (reply->status == REPLY_NOT_FOUND)
        return error_new(ERROR_IMAGE_NOT_FOUND, "the image %s was removed just now (%s)",
                         creation->settings->image, reply->error->message);
    if (reply->error)
        return error_copy(reply->error);
    return *reply_string(reply->json, "Id") ? NULL : reply_lacks("the container's id");
}

static void on_created(void *context, const struct engine_reply *reply)
{
    struct creation *creation = context;
    AUTO_ERROR struct error *error = check_reply(creation, reply);

    if (!error)
        succeed(creation, reply->json);
    else if (error->kind == ERROR_ENGINE_ERROR &&
             enforcement_note_refusal(&creation->enforcement, error->message))
        send_create(creation);
    else
        finish(creation, error, NULL);
}

static void send_create(struct creation *creation)
{
    struct docker *docker = creation->docker;
    json_auto_t *body = container_body_for_sandbox(&docker->ownership, creation->image->id,
                                                   guest_volume_name(docker->volume),
                                                   creation->settings, &creation->enforcement);
    const struct engine_request request = {
        .lane = creation->lane,
        .method = "POST",
        .path = "/containers/create?name={}",
        .names = {creation->name},
        .json = body,
    };

    creation->step = engine_call(docker->engine, &request, on_created, creation);
}

static void on_volume_filled(void *context, const struct error *error)
{
    struct creation *creation = context;

    if (error) {
        finish(creation, error, NULL);
        return;
    }
    creation->enforcement =
        enforcement_plan(creation->settings, engine_traits(creation->docker->engine));
    send_create(creation);
}

struct backend_job *create_sandbox(struct backend *backend, const struct container_spec *spec,
                                   backend_create_fn *done, void *context)
{
    struct docker *docker = docker_of(backend);
    struct creation *creation = xmalloc(sizeof(*creation));

    *creation = (struct creation){
        .job = {creation_free},
        .step = guest_volume_wait(docker->volume, on_volume_filled, creation),
        .docker = docker,
        .lane = spec->background ? ENGINE_BACKGROUND : ENGINE_FOREGROUND,
        .name = xstrdup(spec->name),
        .image = image_ref(spec->image),
        .settings = settings_ref(spec->settings),
        .done = done,
        .context = context,
    };
    return &creation->job;
}
