#include "daemon/backend/docker/files/purge_folder.h"

#include "daemon/backend/docker/api/list.h"
#include "daemon/backend/docker/api/remove.h"
#include "daemon/backend/docker/gc/helper_containers.h"
#include "daemon/backend/docker/guest/guest_volume.h"
#include "daemon/backend/docker/spec/container_body.h"
#include "daemon/backend/docker/spec/guest_archive.h"
#include "daemon/backend/docker/spec/persistence.h"
#include "daemon/base/delay.h"

#define TARGET "/files"

struct clearing {
    struct chain chain;
    struct docker *docker;
    char *files;
    char *container;
    bool refilled;
    struct error *error;
};

static void find_helper_image(void *context, const struct error *error);

static void clearing_clear(void *chain)
{
    struct clearing *clearing = chain;

    janitor_release(clearing->docker->janitor, clearing->container);
    error_free(clearing->error);
}

static void on_container_removed(void *context, const struct error *error)
{
    struct clearing *clearing = context;

    if (!clearing->error)
        clearing->error = persistence_remove(clearing->docker->persist_dir, clearing->files);
    chain_finish(clearing, clearing->error ? clearing->error : error);
}

static void conclude(void *context, const struct engine_reply *reply)
{
    struct clearing *clearing = context;

    clearing->error = reply->error ? error_copy(reply->error) : NULL;
    clearing->chain.step = remove_container(clearing->docker, OWNED_UPLOAD, clearing->container,
                                            on_container_removed, clearing);
}

static void on_container_made(void *context, const struct engine_reply *reply)
{
    struct clearing *clearing = context;
    const char *const replacements[] = {PERSISTENCE_WORKDIR, PERSISTENCE_HOME, NULL};
    AUTO_BUFFER struct buffer tar = guest_archive_pack_files(replacements, (struct bytes){0});
    const struct engine_request request = {ENGINE_FOREGROUND,
                                           "PUT",
                                           "/containers/{}/archive?path={}",
                                           .names = {clearing->container, TARGET},
                                           .tar = buffer_bytes(&tar),
                                           .seconds = PURGE_SECONDS};

    if (reply->error)
        conclude(clearing, reply);
    else
        clearing->chain.step = engine_call(clearing->docker->engine, &request, conclude, clearing);
}

static void make_container(struct clearing *clearing, const char *image)
{
    struct docker *docker = clearing->docker;
    AUTO_FREE char *folder = persistence_folder(docker->persist_dir, clearing->files);
    json_auto_t *body = container_body_for_folder(&docker->ownership, image, folder, TARGET);
    const struct engine_request request = {ENGINE_FOREGROUND, "POST", "/containers/create?name={}",
                                           .names = {clearing->container}, .json = body};

    clearing->chain.step = engine_call(docker->engine, &request, on_container_made, clearing);
}

static void on_images_listed(void *context, const struct error *error, const json_t *names)
{
    struct clearing *clearing = context;
    const char *image = json_string_value(json_array_get(names, 0));
    AUTO_ERROR struct error *lack = reply_lacks("the image that was just imported");

    if (image) {
        make_container(clearing, image);
    } else if (error || clearing->refilled) {
        chain_finish(clearing, error ? error : lack);
    } else {
        /* It was pruned, and filling the guest's volume makes it again. */
        clearing->refilled = true;
        guest_volume_doubt(clearing->docker->volume);
        clearing->chain.step =
            guest_volume_wait(clearing->docker->volume, find_helper_image, clearing);
    }
}

static void find_helper_image(void *context, const struct error *error)
{
    struct clearing *clearing = context;

    if (error)
        chain_finish(clearing, error);
    else
        clearing->chain.step =
            list_owned(clearing->docker, OWNED_HELPER, on_images_listed, clearing);
}

/* A folder that is absent or empty takes no container. */
static void begin(void *context)
{
    struct clearing *clearing = context;
    struct docker *docker = clearing->docker;
    AUTO_ERROR struct error *error = persistence_remove(docker->persist_dir, clearing->files);

    if (error)
        clearing->chain.step = guest_volume_wait(docker->volume, find_helper_image, clearing);
    else
        chain_finish(clearing, NULL);
}

struct job *purge_folder_start(struct docker *docker, const char *files, backend_done_fn *done,
                               void *context)
{
    struct clearing *clearing = chain_new(sizeof(*clearing), clearing_clear, done, context);

    clearing->docker = docker;
    clearing->files = chain_own(clearing, xstrdup(files));
    clearing->container = chain_own(clearing, janitor_claim(docker->janitor));
    clearing->chain.step = delay_start(docker->base, 0, begin, clearing);
    return &clearing->chain.job;
}
