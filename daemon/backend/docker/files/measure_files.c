/*
 * The engine measures volumes only all at once, and before Docker 23 with every container, which
 * can take minutes. So it is asked only if the daemon cannot read a volume's folder itself.
 */
#include "daemon/backend/docker/files/measure_files.h"

#include "daemon/backend/docker/api/context.h"
#include "daemon/backend/docker/spec/persistence.h"
#include "daemon/backend/files_folder.h"

static const enum owned_kind kinds[] = {OWNED_WORKDIR, OWNED_HOME};

struct measurement {
    struct chain chain;
    struct docker *docker;
    json_t *names;
    json_t *volumes; /* the names of the files that each volume is part of, by its own */
    json_t *sizes;
    backend_sizes_fn *done;
};

static void clear(void *chain)
{
    struct measurement *measurement = chain;

    json_decref(measurement->names);
    json_decref(measurement->volumes);
    json_decref(measurement->sizes);
}

static void finish(struct measurement *measurement, const struct error *error)
{
    measurement->done(measurement->chain.context, error, measurement->sizes);
    chain_free(measurement);
}

/* Empty for a volume that was not asked about. */
static const char *files_of(const struct measurement *measurement, const json_t *volume)
{
    return reply_string(measurement->volumes, reply_string(volume, "Name"));
}

/* Sizes that the engine does not give stay unknown. */
static void on_usage(void *context, const struct engine_reply *reply)
{
    struct measurement *measurement = context;
    json_auto_t *sums = xcheck(json_object());
    const json_t *volume;
    size_t i;

    json_array_foreach(json_object_get(reply->json, "Volumes"), i, volume) {
        const json_t *size = json_object_get(json_object_get(volume, "UsageData"), "Size");
        const char *files = files_of(measurement, volume);
        json_int_t sum;

        if (*files && json_is_integer(size) && json_integer_value(size) >= 0 &&
            !__builtin_add_overflow(json_integer_value(json_object_get(sums, files)),
                                    json_integer_value(size), &sum))
            json_object_set_new(sums, files, json_integer(sum));
    }
    json_object_update_missing(measurement->sizes, sums);
    finish(measurement, NULL);
}

static void on_walked(void *context, const struct error *error, const json_t *sizes)
{
    const struct engine_request request = {ENGINE_BACKGROUND, "GET", "/system/df?type=volume"};
    struct measurement *measurement = context;
    struct docker *docker = measurement->docker;

    measurement->sizes = json_deep_copy(sizes);
    if (error || docker->persist_dir ||
        json_object_size(sizes) == json_array_size(measurement->names))
        finish(measurement, error);
    else
        measurement->chain.step = engine_call(docker->engine, &request, on_usage, measurement);
}

static void add_folder(json_t *folders, const char *files, const char *path)
{
    if (!json_object_get(folders, files))
        json_object_set_new(folders, files, json_array());
    json_array_append_new(json_object_get(folders, files), json_string_nocheck(path));
}

static void on_volumes(void *context, const struct engine_reply *reply)
{
    struct measurement *measurement = context;
    const struct docker *docker = measurement->docker;
    json_auto_t *folders = xcheck(json_object());
    const json_t *item;
    size_t i;

    if (reply->error) {
        finish(measurement, reply->error);
        return;
    }
    json_array_foreach(json_object_get(reply->json, "Volumes"), i, item) {
        if (*files_of(measurement, item))
            add_folder(folders, files_of(measurement, item), reply_string(item, "Mountpoint"));
    }
    json_array_foreach(docker->persist_dir ? measurement->names : NULL, i, item) {
        AUTO_FREE char *folder = persistence_folder(docker->persist_dir, json_string_value(item));

        if (!json_object_get(folders, json_string_value(item)))
            add_folder(folders, json_string_value(item), folder);
    }
    measurement->chain.step =
        files_folder_measure(docker->host_files, folders, on_walked, measurement);
}

struct job *measure_files_start(struct backend *backend, const json_t *names,
                                backend_sizes_fn *done, void *context)
{
    struct measurement *measurement = chain_new(sizeof(*measurement), clear, NULL, context);
    struct docker *docker = docker_of(backend);
    AUTO_FREE char *filter = xasprintf("{\"name\":[\"%s\"]}", docker->ownership.owner);
    json_t *files;
    size_t i;

    measurement->docker = docker;
    measurement->names = xcheck(json_deep_copy(names));
    measurement->volumes = xcheck(json_object());
    measurement->done = done;
    json_array_foreach(measurement->names, i, files) {
        for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
            AUTO_FREE char *volume =
                ownership_name(&docker->ownership, kinds[kind], json_string_value(files));

            json_object_set(measurement->volumes, volume, files);
        }
    }
    measurement->chain.step =
        engine_ask(docker->engine, "GET", "/volumes?filters={}", filter, on_volumes, measurement);
    return &measurement->chain.job;
}
