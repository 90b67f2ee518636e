#include "daemon/backend/docker/api/probe.h"

#include "daemon/backend/docker/api/reply.h"

#define TIMEOUT_SECONDS 10

struct probe {
    struct chain chain;
    struct http *http;
    const struct endpoint *endpoint;
    struct engine_features features;
    probe_fn *done;
};

static void probe_clear(void *chain)
{
    struct probe *probe = chain;

    engine_features_clear(&probe->features);
}

static void finish(struct probe *probe, const struct error *error)
{
    probe->done(probe->chain.context, error, &probe->features);
    chain_free(probe);
}

static void ask(struct probe *probe, const char *target,
                void (*done)(void *context, const struct http_reply *reply))
{
    struct http_request request = {.method = "GET", .target = target, .timeout = TIMEOUT_SECONDS};

    probe->chain.step =
        http_send(probe->http, &request, &(struct http_handler){.done = done}, probe);
}

static struct error *read_reply(struct probe *probe, const struct http_reply *reply,
                                struct error *(*read)(struct engine_features *features,
                                                      const json_t *json))
{
    struct error *error = endpoint_check_reply(probe->endpoint, reply);
    json_auto_t *json = reply_parse(reply->body);

    return error ? error : read(&probe->features, json);
}

static void on_info(void *context, const struct http_reply *reply)
{
    struct probe *probe = context;
    AUTO_ERROR struct error *error = read_reply(probe, reply, engine_features_read_info);

    probe->features.peer_host = xstrdup(reply->peer_host);
    probe->features.peer_port = reply->peer_port;
    finish(probe, error);
}

static void on_version(void *context, const struct http_reply *reply)
{
    struct probe *probe = context;
    AUTO_ERROR struct error *error = read_reply(probe, reply, engine_features_read_version);

    if (error) {
        finish(probe, error);
        return;
    }

    AUTO_FREE char *target = xasprintf("/v%s/info", probe->features.api_version);

    ask(probe, target, on_info);
}

struct job *probe_start(struct http *http, const struct endpoint *endpoint, probe_fn *done,
                        void *context)
{
    struct probe *probe = chain_new(sizeof(*probe), probe_clear, NULL, context);

    probe->http = http;
    probe->endpoint = endpoint;
    probe->done = done;
    ask(probe, "/version", on_version);
    return &probe->chain.job;
}
