#include "daemon/methods/service.h"

static const struct method *const families[] = {
    calls_methods,     cleanup_methods, create_methods,  discover_methods,
    exec_methods,      files_methods,   inspect_methods, prewarm_methods,
    snapshots_methods, status_methods,  update_methods,  NULL,
};

struct error *service_find_sandbox(const struct service *service, const struct call *call,
                                   struct sandbox **sandbox)
{
    return pool_find(service->pool, call_uid(call), call_string(call, "task_id", NULL), sandbox);
}

struct error *service_refuse_params(const struct call *call, const char *const *names)
{
    for (; *names; names++)
        if (call_has(call, *names))
            return error_param(ERROR_UNSUPPORTED, *names,
                               "this release does not support %s; leave it out", *names);
    return NULL;
}

struct error *service_check_snapshots(const struct service *service)
{
    if (pool_backend(service->pool)->ops->commit)
        return NULL;
    return error_param(ERROR_UNSUPPORTED, "snapshot",
                       "the %s back end has no snapshots; use a daemon with `backend = docker`",
                       service->config->backend);
}

static void on_disconnected(void *context, uint64_t connection)
{
    struct service *service = context;

    pool_disconnect(service->pool, connection);
}

void service_start(struct service *service, struct event_base *base, int listener)
{
    struct server_options options = {
        .families = families,
        .context = service,
        .max_request_size = service->config->max_request_size,
        .disconnected = on_disconnected,
    };

    service->server = server_new(base, listener, &options);
}
