/*
 * Podman's copy of Docker's call makes a missing host folder, reads a comma in a path as the start
 * of a mount option, adds writable folders to a read-only container, and drops a volume's options.
 * Its own call does none of that. Neither labels a volume, so those that have names are made first.
 */
#include "daemon/backend/docker/spec/create_request.h"

#include "daemon/backend/docker/spec/libpod_body.h"

struct libpod_request {
    struct chain chain;
    struct engine *engine;
    enum engine_lane lane;
    json_t *body;
    json_t *volumes; /* the bodies of those that are yet to be made */
    engine_reply_fn *done;
};

static void send_next(struct libpod_request *request);

static void request_clear(void *chain)
{
    struct libpod_request *request = chain;

    json_decref(request->body);
    json_decref(request->volumes);
}

static void finish(void *context, const struct engine_reply *reply)
{
    struct libpod_request *request = context;

    request->done(request->chain.context, reply);
    chain_free(request);
}

static void on_volume_made(void *context, const struct engine_reply *reply)
{
    struct libpod_request *request = context;

    json_array_remove(request->volumes, 0);
    if (reply->error)
        finish(request, reply);
    else
        send_next(request);
}

static void send_next(struct libpod_request *request)
{
    const json_t *volume = json_array_get(request->volumes, 0);
    const struct engine_request call = {request->lane, "POST",
                                        volume ? "/volumes/create" : "/libpod/containers/create",
                                        .json = volume ? volume : request->body};

    request->chain.step =
        engine_call(request->engine, &call, volume ? on_volume_made : finish, request);
}

static json_t *named_volumes(const json_t *body)
{
    const json_t *mounts = json_object_get(json_object_get(body, "HostConfig"), "Mounts");
    json_t *volumes = xcheck(json_array());

    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        const char *name = reply_string(mount, "Source");
        json_t *labels = json_object_get(json_object_get(mount, "VolumeOptions"), "Labels");

        if (*name && labels)
            json_array_append_new(volumes,
                                  xcheck(json_pack("{s:s, s:O}", "Name", name, "Labels", labels)));
    }
    return volumes;
}

struct job *create_request_send(struct engine *engine, enum engine_lane lane, const char *name,
                                const json_t *body, engine_reply_fn *done, void *context)
{
    const struct engine_request call = {lane, "POST", "/containers/create?name={}", .names = {name},
                                        .json = body};

    if (!engine_features(engine)->creates_by_libpod)
        return engine_call(engine, &call, done, context);

    struct libpod_request *request = chain_new(sizeof(*request), request_clear, NULL, context);

    request->engine = engine;
    request->lane = lane;
    request->body = libpod_body_from(body);
    request->volumes = named_volumes(body);
    request->done = done;
    json_object_set_new(request->body, "name", xcheck(json_string(name)));
    send_next(request);
    return &request->chain.job;
}
