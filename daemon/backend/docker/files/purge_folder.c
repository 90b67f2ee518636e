#include "daemon/backend/docker/files/purge_folder.h"

#include "daemon/backend/docker/api/list.h"
#include "daemon/backend/docker/api/remove.h"
#include "daemon/backend/docker/gc/helper_containers.h"
#include "daemon/backend/docker/guest/guest_volume.h"
#include "daemon/backend/docker/spec/container_body.h"
#include "daemon/backend/docker/spec/create_request.h"
#include "daemon/backend/docker/spec/guest_archive.h"
#include "daemon/backend/docker/spec/persistence.h"
#include "daemon/base/delay.h"

#define TARGET "/files"

struct purge {
    struct chain chain;
    struct docker *docker;
    char *files;
    char *container;
    bool refilled;
    struct error *error;
};

static void find_helper_image(void *context, const struct error *error);

static void purge_clear(void *chain)
{
    struct purge *purge = chain;

    helper_containers_release(purge->docker->helpers, purge->container);
    error_free(purge->error);
}

static void on_container_removed(void *context, const struct error *error)
{
    struct purge *purge = context;

    if (!purge->error)
        purge->error = persistence_remove(purge->docker->persist_dir, purge->files);
    chain_finish(purge, purge->error ? purge->error : error);
}

static void conclude(void *context, const struct engine_reply *reply)
{
    struct purge *purge = context;

    purge->error = reply->error ? error_copy(reply->error) : NULL;
    purge->chain.step = remove_container(purge->docker, OWNED_UPLOAD, purge->container,
                                         on_container_removed, purge);
}

static void on_container_made(void *context, const struct engine_reply *reply)
{
    struct purge *purge = context;
    const char *const replacements[] = {PERSISTENCE_WORKDIR, PERSISTENCE_HOME, NULL};
    AUTO_BUFFER struct buffer tar = guest_archive_pack_files(replacements, (struct bytes){0});
    const struct engine_request request = {ENGINE_FOREGROUND,
                                           "PUT",
                                           "/containers/{}/archive?path={}",
                                           .names = {purge->container, TARGET},
                                           .tar = buffer_bytes(&tar),
                                           .seconds = PURGE_SECONDS};

    if (reply->error)
        conclude(purge, reply);
    else
        purge->chain.step = engine_call(purge->docker->engine, &request, conclude, purge);
}

static void make_container(struct purge *purge, const char *image)
{
    struct docker *docker = purge->docker;
    AUTO_FREE char *folder = persistence_folder(docker->persist_dir, purge->files);
    json_auto_t *body = container_body_for_folder(&docker->ownership, image, folder, TARGET);

    purge->chain.step = create_request_send(docker->engine, ENGINE_FOREGROUND, purge->container,
                                            body, on_container_made, purge);
}

static void on_images_listed(void *context, const struct error *error, const json_t *names)
{
    struct purge *purge = context;
    const char *image = json_string_value(json_array_get(names, 0));
    AUTO_ERROR struct error *lack = reply_lacks("the image that was just imported");

    if (image) {
        make_container(purge, image);
    } else if (error || purge->refilled) {
        chain_finish(purge, error ? error : lack);
    } else {
        /* It was pruned, and filling the guest's volume makes it again. */
        purge->refilled = true;
        guest_volume_invalidate(purge->docker->volume);
        purge->chain.step = guest_volume_wait(purge->docker->volume, find_helper_image, purge);
    }
}

static void find_helper_image(void *context, const struct error *error)
{
    struct purge *purge = context;

    if (error)
        chain_finish(purge, error);
    else
        purge->chain.step = list_owned(purge->docker, OWNED_HELPER, on_images_listed, purge);
}

/* A folder that is absent or empty takes no container. */
static void begin(void *context)
{
    struct purge *purge = context;
    struct docker *docker = purge->docker;
    AUTO_ERROR struct error *error = persistence_remove(docker->persist_dir, purge->files);

    if (error)
        purge->chain.step = guest_volume_wait(docker->volume, find_helper_image, purge);
    else
        chain_finish(purge, NULL);
}

struct job *purge_folder_start(struct docker *docker, const char *files, backend_done_fn *done,
                               void *context)
{
    struct purge *purge = chain_new(sizeof(*purge), purge_clear, done, context);

    purge->docker = docker;
    purge->files = chain_own(purge, xstrdup(files));
    purge->container = chain_own(purge, helper_containers_claim(docker->helpers));
    purge->chain.step = delay_start(docker->base, 0, begin, purge);
    return &purge->chain.job;
}
