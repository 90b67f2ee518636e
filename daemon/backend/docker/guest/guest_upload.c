#include "daemon/backend/docker/guest/guest_upload.h"

#include "daemon/backend/docker/api/list.h"
#include "daemon/backend/docker/gc/helper_containers.h"
#include "daemon/backend/docker/gc/remove_unused.h"
#include "daemon/backend/docker/spec/container_body.h"
#include "daemon/backend/docker/spec/create_request.h"
#include "daemon/backend/docker/spec/guest_archive.h"
#include "daemon/backend/guest_program.h"

/* Two blocks of zeros end an archive. */
static const uint8_t empty_tar[1024];

struct upload {
    struct chain chain;
    struct docker *docker;
    char *volume;
    char *image;
    char *container;
    struct error *error;
};

static void upload_clear(void *chain)
{
    struct upload *upload = chain;

    helper_containers_release(upload->docker->helpers, upload->container);
    error_free(upload->error);
}

static void finish(void *context, const struct error *removal_error)
{
    struct upload *upload = context;

    (void)removal_error; /* gc/helper_containers.c tries again */
    chain_finish(upload, upload->error);
}

/* The removal also takes what an earlier upload left when it lost the engine, or was killed. */
static void conclude(struct upload *upload, const struct error *error)
{
    if (error && !upload->error)
        upload->error = error_copy(error);
    helper_containers_release(upload->docker->helpers, upload->container);
    if (error && error->kind == ERROR_ENGINE_UNAVAILABLE)
        finish(upload, NULL);
    else
        upload->chain.step = remove_unused(upload->docker, OWNED_UPLOAD, finish, upload);
}

static void on_written(void *context, const struct engine_reply *reply)
{
    conclude(context, reply->error);
}

static void write_guest(struct upload *upload)
{
    AUTO_BUFFER struct buffer tar = guest_archive_pack(guest_program());
    const struct engine_request request = {
        ENGINE_FOREGROUND, "PUT", "/containers/{}/archive?path={}",
        .names = {upload->container, GUEST_ARCHIVE_FOLDER}, .tar = buffer_bytes(&tar)};

    upload->chain.step = engine_call(upload->docker->engine, &request, on_written, upload);
}

static void on_read(void *context, const struct engine_reply *reply)
{
    if (reply->status == 0)
        conclude(context, reply->error);
    else if (!reply->error && guest_archive_holds(reply->body, guest_program()))
        conclude(context, NULL);
    else
        write_guest(context);
}

static void on_container_made(void *context, const struct engine_reply *reply)
{
    struct upload *upload = context;
    const struct engine_request request = {ENGINE_FOREGROUND, "GET",
                                           "/containers/{}/archive?path={}",
                                           .names = {upload->container, GUEST_ARCHIVE_PATH}};

    if (reply->error)
        conclude(upload, reply->error);
    else
        upload->chain.step = engine_call(upload->docker->engine, &request, on_read, upload);
}

static void make_container(struct upload *upload)
{
    json_auto_t *body =
        container_body_for_upload(&upload->docker->ownership, upload->image, upload->volume);

    upload->chain.step = create_request_send(upload->docker->engine, ENGINE_FOREGROUND,
                                             upload->container, body, on_container_made, upload);
}

/* An import reports its failure inside a reply whose status is 200. */
static void on_import_line(void *context, const json_t *line)
{
    struct upload *upload = context;
    const char *words = reply_string(json_object_get(line, "errorDetail"), "message");

    if (!*words)
        words = reply_string(line, "error");
    if (*words && !upload->error)
        upload->error = error_new(ERROR_ENGINE_ERROR, "the engine refused: %s", words);
}

static void on_imported(void *context, const struct engine_reply *reply)
{
    struct upload *upload = context;

    if (reply->error || upload->error)
        conclude(upload, reply->error);
    else
        make_container(upload);
}

/* The name is new each time: a second import under one name would leave the first nameless. */
static void import_image(struct upload *upload)
{
    const struct ownership *ownership = &upload->docker->ownership;
    bool escapes = !engine_features(upload->docker->engine)->takes_labels_literally;
    AUTO_FREE char *instance =
        ownership_label_instruction(OWNERSHIP_INSTANCE_LABEL, ownership->instance, escapes);
    AUTO_FREE char *owner =
        ownership_label_instruction(OWNERSHIP_OWNER_LABEL, ownership->owner, escapes);

    upload->image = chain_own(upload, ownership_random_name(ownership, OWNED_HELPER));

    const struct engine_request request = {
        ENGINE_FOREGROUND,
        "POST",
        "/images/create?fromSrc=-&repo={}&tag=latest&changes={}&changes={}",
        .names = {upload->image, instance, owner},
        .tar = {empty_tar, sizeof(empty_tar)},
        .line = on_import_line};

    upload->chain.step = engine_call(upload->docker->engine, &request, on_imported, upload);
}

static void on_images_listed(void *context, const struct error *error, const json_t *names)
{
    struct upload *upload = context;

    upload->image = chain_own(upload, xstrdup(json_string_value(json_array_get(names, 0))));
    if (error)
        conclude(upload, error);
    else if (upload->image)
        make_container(upload);
    else
        import_image(upload);
}

/* For a name that is taken, the engine answers with the volume that has it. */
static struct error *check_volume(const struct upload *upload, const struct engine_reply *reply)
{
    if (reply->error)
        return error_copy(reply->error);
    if (ownership_covers(&upload->docker->ownership, OWNED_VOLUME, upload->volume,
                         json_object_get(reply->json, "Labels")))
        return NULL;
    return error_new(ERROR_ENGINE_ERROR,
                     "a volume that lacks sandboxd's labels has the name that it needs: remove it "
                     "with `docker volume rm %s`",
                     upload->volume);
}

static void on_volume_made(void *context, const struct engine_reply *reply)
{
    struct upload *upload = context;
    AUTO_ERROR struct error *error = check_volume(upload, reply);

    if (error)
        conclude(upload, error);
    else
        upload->chain.step = list_owned(upload->docker, OWNED_HELPER, on_images_listed, upload);
}

struct job *guest_upload_start(struct docker *docker, const char *volume, backend_done_fn *done,
                               void *context)
{
    struct upload *upload = chain_new(sizeof(*upload), upload_clear, done, context);
    json_auto_t *body = xcheck(
        json_pack("{s:s, s:o}", "Name", volume, "Labels", ownership_labels(&docker->ownership)));
    const struct engine_request request = {ENGINE_FOREGROUND, "POST", "/volumes/create",
                                           .json = body};

    upload->docker = docker;
    upload->volume = chain_own(upload, xstrdup(volume));
    upload->container = chain_own(upload, helper_containers_claim(docker->helpers));
    upload->chain.step = engine_call(upload->docker->engine, &request, on_volume_made, upload);
    return &upload->chain.job;
}
