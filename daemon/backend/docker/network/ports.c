#include "daemon/backend/docker/network/ports.h"

#include <string.h>

#include "daemon/backend/docker/api/context.h"
#include "daemon/settings/port.h"

struct search {
    struct chain chain;
    struct port port;
    backend_port_fn *done;
};

static struct error *read_mapping(const json_t *container, struct port port, uint16_t *host_port)
{
    AUTO_FREE char *key = xasprintf("%d/%s", port.port, port.udp ? "udp" : "tcp");
    const json_t *ports = json_object_get(json_object_get(container, "NetworkSettings"), "Ports");
    const char *text = reply_string(json_array_get(json_object_get(ports, key), 0), "HostPort");

    if (port_read_number(text, strlen(text), host_port))
        return NULL;
    return error_param(ERROR_UNSUPPORTED, "port",
                       "the engine does not publish %s on this sandbox's network; leave it out of "
                       "`ports`, and open_port reaches a TCP port without the engine",
                       key);
}

static void on_inspected(void *context, const struct engine_reply *reply)
{
    struct search *search = context;
    uint16_t host_port = 0;
    AUTO_ERROR struct error *error = reply->error
                                         ? error_copy(reply->error)
                                         : read_mapping(reply->json, search->port, &host_port);

    search->done(search->chain.context, error, host_port);
    chain_free(search);
}

struct job *ports_find(struct backend *backend, const char *name, struct port port,
                       backend_port_fn *done, void *context)
{
    struct search *search = chain_new(sizeof(*search), NULL, NULL, context);

    search->port = port;
    search->done = done;
    search->chain.step = engine_ask(docker_of(backend)->engine, "GET", "/containers/{}/json", name,
                                    on_inspected, search);
    return &search->chain.job;
}
