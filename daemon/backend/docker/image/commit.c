#include "daemon/backend/docker/image/commit.h"

#include <string.h>

#include "daemon/backend/docker/api/context.h"
#include "daemon/backend/docker/spec/guest_archive.h"
#include "daemon/settings/path.h"

#define COMMIT_SECONDS 3600.0

static char *name_repository(const struct docker *docker)
{
    return xasprintf("sandboxd-snapshot/%s", docker->ownership.owner);
}

static char *name_image(const struct docker *docker, const char *key)
{
    AUTO_FREE char *repository = name_repository(docker);

    return xasprintf("%s:%s", repository, key);
}

/* What is left out. */

static bool holds_user_files(const char *path)
{
    static const char *const system_folders[] = {"/proc", "/sys", "/dev", GUEST_ARCHIVE_FOLDER};

    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        if (path_within(path, system_folders[i]))
            return false;
    return *path == '/';
}

/* Keeps `paths` sorted, and each in it once. */
static void add_path(json_t *paths, const char *path)
{
    size_t place = 0;
    int order = 1;

    while (place < json_array_size(paths) &&
           (order = strcmp(path, json_string_value(json_array_get(paths, place)))) > 0)
        place++;
    if (order != 0 && holds_user_files(path))
        json_array_insert_new(paths, place, json_string(path));
}

static json_t *mounted_paths(const json_t *container)
{
    const json_t *mounts = json_object_get(container, "Mounts");
    json_t *tmpfs = json_object_get(json_object_get(container, "HostConfig"), "Tmpfs");
    json_t *paths = xcheck(json_array());
    const char *path;
    json_t *options;

    for (size_t i = 0; i < json_array_size(mounts); i++)
        add_path(paths, reply_string(json_array_get(mounts, i), "Destination"));
    json_object_foreach(tmpfs, path, options)
        add_path(paths, path);
    return paths;
}

/*
 * The engine fills in what is unset here from the container, where it describes the guest. So each
 * of those gets a value that means the same as none.
 */
static json_t *own_configuration(const struct docker *docker, const json_t *image)
{
    const json_t *stored = json_object_get(image, "Config");
    json_t *config = xcheck(json_is_object(stored) ? json_deep_copy(stored) : json_object());

    if (!*reply_string(config, "User"))
        json_object_set_new(config, "User", json_string("0"));
    if (!*reply_string(config, "WorkingDir"))
        json_object_set_new(config, "WorkingDir", json_string("/"));
    if (!*reply_string(config, "StopSignal"))
        json_object_set_new(config, "StopSignal", json_string("SIGTERM"));
    if (!json_is_array(json_object_get(config, "Entrypoint")))
        json_object_set_new(config, "Entrypoint", json_array());
    json_object_set_new(config, "Labels", ownership_labels(&docker->ownership));
    json_object_set_new(json_object_get(config, "Labels"), OWNERSHIP_PARENT_LABEL,
                        json_string(reply_string(image, "Id")));
    return config;
}

/* Making an image. */

struct commit {
    struct chain chain;
    struct docker *docker;
    char *container;
    char *key;
    char *image;
    bool is_unchanged;
    json_t *excluded;
    backend_commit_fn *done;
};

static void commit_clear(void *chain)
{
    struct commit *commit = chain;

    json_decref(commit->excluded);
}

static void commit_finish(struct commit *commit, const struct error *error,
                          const struct commit_facts *facts)
{
    commit->done(commit->chain.context, error, facts);
    chain_free(commit);
}

static void look_up(struct commit *commit, const char *path, const char *name,
                    engine_reply_fn *done)
{
    commit->chain.step = engine_ask(commit->docker->engine, "GET", path, name, done, commit);
}

static void on_measured(void *context, const struct engine_reply *reply)
{
    struct commit *commit = context;
    const json_t *size = json_object_get(reply->json, "Size");
    bool has_size = json_is_integer(size) && json_integer_value(size) >= 0;
    AUTO_ERROR struct error *lack = has_size ? NULL : reply_lacks("the image's size");
    struct commit_facts facts = {commit->image, (uint64_t)json_integer_value(size),
                                 commit->excluded};

    if (reply->error || lack)
        commit_finish(commit, reply->error ? reply->error : lack, NULL);
    else
        commit_finish(commit, NULL, &facts);
}

static void on_committed(void *context, const struct engine_reply *reply)
{
    struct commit *commit = context;

    if (reply->error)
        commit_finish(commit, reply->error, NULL);
    else
        look_up(commit, "/images/{}/json", commit->image, on_measured);
}

/* Taking a second name away again leaves an image as it was. Taking its only one deletes it. */
static bool has_tag(const json_t *image)
{
    return json_array_size(json_object_get(image, "RepoTags")) > 0;
}

static void on_origin_inspected(void *context, const struct engine_reply *reply)
{
    struct commit *commit = context;
    AUTO_FREE char *repository = name_repository(commit->docker);
    json_auto_t *config = own_configuration(commit->docker, reply->json);
    const struct engine_request tagging = {
        ENGINE_FOREGROUND, "POST", "/images/{}/tag?repo={}&tag={}",
        .names = {reply_string(reply->json, "Id"), repository, commit->key}};
    bool tags = commit->is_unchanged && has_tag(reply->json);
    const struct engine_request request = {ENGINE_FOREGROUND,
                                           "POST",
                                           "/commit?pause=1&container={}&repo={}&tag={}",
                                           .names = {commit->container, repository, commit->key},
                                           .json = config,
                                           .seconds = COMMIT_SECONDS};

    if (reply->error)
        commit_finish(commit, reply->error, NULL);
    else
        commit->chain.step =
            engine_call(commit->docker->engine, tags ? &tagging : &request, on_committed, commit);
}

static struct error *check_container(const struct commit *commit, const struct engine_reply *reply)
{
    const json_t *labels = json_object_get(json_object_get(reply->json, "Config"), "Labels");

    if (reply->error && reply->status != REPLY_NOT_FOUND)
        return error_copy(reply->error);
    if (!ownership_covers(&commit->docker->ownership, OWNED_SANDBOX, commit->container, labels))
        return error_with(error_new(ERROR_SANDBOX_LOST, "the sandbox's container was removed; "
                                                        "call create for a new one"),
                          "cause", json_string("removed"));
    return *reply_string(reply->json, "Image") ? NULL : reply_lacks("the container's image");
}

static void on_container_inspected(void *context, const struct engine_reply *reply)
{
    struct commit *commit = context;
    AUTO_ERROR struct error *error = check_container(commit, reply);

    if (error) {
        commit_finish(commit, error, NULL);
        return;
    }
    commit->excluded = mounted_paths(reply->json);
    look_up(commit, "/images/{}/json", reply_string(reply->json, "Image"), on_origin_inspected);
}

struct job *commit_sandbox(struct backend *backend, const struct commit_spec *spec,
                           backend_commit_fn *done, void *context)
{
    struct commit *commit = chain_new(sizeof(*commit), commit_clear, NULL, context);

    commit->docker = docker_of(backend);
    commit->container = chain_own(commit, xstrdup(spec->container));
    commit->key = chain_own(commit, xstrdup(spec->key));
    commit->image = chain_own(commit, name_image(docker_of(backend), spec->key));
    commit->is_unchanged = spec->is_unchanged;
    commit->done = done;
    look_up(commit, "/containers/{}/json", commit->container, on_container_inspected);
    return &commit->chain.job;
}

/* Removing one. */

struct removal {
    struct chain chain;
    struct docker *docker;
    char *image;
};

/* Podman puts a host before the name. */
static bool has_name(const json_t *listed, const char *name)
{
    const json_t *tags = json_object_get(listed, "RepoTags");

    for (size_t i = 0; i < json_array_size(tags); i++) {
        const char *tag = json_string_value(json_array_get(tags, i));

        if (tag && strstr(tag, name))
            return true;
    }
    return false;
}

/* Of an image that has children, the engine would remove only the name, and leave it for ever. */
static struct error *check_removable(const struct docker *docker, const json_t *images,
                                     const char *name)
{
    const json_t *found = NULL, *image;
    size_t i;

    if (!json_is_array(images))
        return reply_lacks("the list of images");
    json_array_foreach(images, i, image) {
        if (has_name(image, name))
            found = image;
    }
    if (!found)
        return error_new(ERROR_NOT_FOUND, "the engine has no image %s", name);
    if (json_array_size(json_object_get(found, "RepoTags")) > 1)
        return NULL;
    json_array_foreach(images, i, image) {
        const char *owner = reply_string(json_object_get(image, "Labels"), OWNERSHIP_OWNER_LABEL);

        if (strcmp(reply_string(image, "ParentId"), reply_string(found, "Id")) == 0 &&
            strcmp(owner, docker->ownership.owner) == 0)
            return error_new(ERROR_CONFLICT, "another image rests on %s", name);
    }
    return NULL;
}

static void on_deleted(void *context, const struct engine_reply *reply)
{
    chain_finish(context, reply->status == REPLY_NOT_FOUND ? NULL : reply->error);
}

static void on_listed(void *context, const struct engine_reply *reply)
{
    struct removal *removal = context;
    AUTO_ERROR struct error *error =
        reply->error ? error_copy(reply->error)
                     : check_removable(removal->docker, reply->json, removal->image);

    /* Pruning would also take a parent that has no name, which need not be this daemon's. */
    if (error)
        chain_finish(removal, error);
    else
        removal->chain.step = engine_ask(removal->docker->engine, "DELETE", "/images/{}?noprune=1",
                                         removal->image, on_deleted, removal);
}

struct job *commit_remove(struct backend *backend, const char *key, backend_done_fn *done,
                          void *context)
{
    struct docker *docker = docker_of(backend);
    struct removal *removal = chain_new(sizeof(*removal), NULL, done, context);
    /* One that was only given a second name has no labels to filter by. */
    const struct engine_request request = {ENGINE_BACKGROUND, "GET", "/images/json"};

    removal->docker = docker;
    removal->image = chain_own(removal, name_image(docker, key));
    removal->chain.step = engine_call(docker->engine, &request, on_listed, removal);
    return &removal->chain.job;
}
