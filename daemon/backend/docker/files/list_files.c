#include "daemon/backend/docker/files/list_files.h"

#include <string.h>

#include "daemon/backend/docker/api/context.h"
#include "daemon/backend/files_folder.h"

struct listing {
    struct chain chain;
    struct docker *docker;
    json_t *names;
    backend_list_fn *done;
};

static void listing_clear(void *chain)
{
    json_decref(((struct listing *)chain)->names);
}

static void finish(void *context, const struct error *error, const json_t *folders)
{
    struct listing *listing = context;

    json_array_extend(listing->names, (json_t *)folders);
    listing->done(listing->chain.context, error, error ? NULL : listing->names);
    chain_free(listing);
}

/* A container mounts a volume by its name, whatever its labels. */
static void add_volumes(struct listing *listing, const json_t *volumes, enum owned_kind kind)
{
    AUTO_FREE char *prefix = ownership_name(&listing->docker->ownership, kind, "");
    size_t length = strlen(prefix);

    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const char *name = reply_string(json_array_get(volumes, i), "Name");

        if (strncmp(name, prefix, length) == 0 && caller_is_files_name(name + length))
            json_array_append_new(listing->names, json_string(name + length));
    }
}

static void on_volumes(void *context, const struct engine_reply *reply)
{
    struct listing *listing = context;
    const struct docker *docker = listing->docker;
    const json_t *volumes = json_object_get(reply->json, "Volumes");
    AUTO_ERROR struct error *error = reply->error ? error_copy(reply->error)
                                     : volumes    ? NULL
                                                  : reply_lacks("the list of volumes");

    add_volumes(listing, volumes, OWNED_WORKDIR);
    add_volumes(listing, volumes, OWNED_HOME);
    if (error || !docker->persist_dir)
        finish(listing, error, NULL);
    else
        listing->chain.step =
            files_folder_list(docker->host_files, docker->persist_dir, finish, listing);
}

struct job *list_files_start(struct backend *backend, backend_list_fn *done, void *context)
{
    struct listing *listing = chain_new(sizeof(*listing), listing_clear, NULL, context);
    struct docker *docker = docker_of(backend);
    AUTO_FREE char *filter = xasprintf("{\"name\":[\"%s\"]}", docker->ownership.owner);

    listing->docker = docker;
    listing->names = xcheck(json_array());
    listing->done = done;
    listing->chain.step =
        engine_ask(docker->engine, "GET", "/volumes?filters={}", filter, on_volumes, listing);
    return &listing->chain.job;
}
