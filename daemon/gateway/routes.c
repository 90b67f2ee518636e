#include "daemon/gateway/routes.h"

#include <microhttpd.h>
#include <string.h>

#include "daemon/gateway/api/api.h"
#include "daemon/gateway/e2b/control/control.h"
#include "daemon/gateway/e2b/envd/envd.h"
#include "daemon/gateway/e2b/interpreter/interpreter.h"
#include "daemon/gateway/e2b/ports/ports.h"
#include "daemon/gateway/http/browser.h"

typedef void route_fn(struct upstreams *upstreams, struct exchange *exchange);

static const struct route {
    const char *path;
    const char *methods;
    route_fn *get, *head, *post;
} routes[] = {
    {"/rpc", "GET, POST", .get = api_rpc_websocket, .post = api_rpc_post},
    {"/healthz", "GET, HEAD", api_health, api_health},
    {"/metrics", "GET, HEAD", api_metrics, api_metrics},
};

static void refuse(struct exchange *exchange, unsigned status, struct error *error)
{
    api_refuse(exchange, status, error);
    error_free(error);
}

static const struct route *find_route(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (strcmp(routes[i].path, path) == 0)
            return &routes[i];
    return NULL;
}

static void serve_route(const struct route *route, struct upstreams *upstreams,
                        struct exchange *exchange)
{
    const char *method = exchange_method(exchange);
    route_fn *serve = strcmp(method, "GET") == 0    ? route->get
                      : strcmp(method, "HEAD") == 0 ? route->head
                      : strcmp(method, "POST") == 0 ? route->post
                                                    : NULL;

    if (serve) {
        serve(upstreams, exchange);
        return;
    }
    exchange_add_header(exchange, "Allow", route->methods);
    refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED,
           error_new(ERROR_INVALID_REQUEST, "%s takes only %s", route->path, route->methods));
}

static struct error *page_error(void)
{
    return error_new(ERROR_FORBIDDEN, "web pages may not use the gateway: call it from a program, "
                                      "which sends no Origin header");
}

/* A page from a port that has a host's name of its own may talk to that server, and no other. */
static bool is_from_own_port(const struct exchange *exchange, const struct target *target)
{
    return target->is_in_host && target->port != TARGET_ENVD_PORT &&
           target->port != TARGET_INTERPRETER_PORT && browser_is_same_origin(exchange);
}

static void serve_e2b(struct upstreams *upstreams, struct exchange *exchange)
{
    struct target target;
    AUTO_ERROR struct error *error = target_read(exchange, &target);

    if (!error && browser_page_sent(exchange) && !is_from_own_port(exchange, &target))
        error = page_error();
    if (!error && envd_refuse_signed_url(exchange, &target))
        return;
    if (error)
        refusal_send(exchange, 0, error);
    else if (target.port == TARGET_ENVD_PORT)
        envd_serve(upstreams, exchange, &target);
    else if (target.port == TARGET_INTERPRETER_PORT)
        request_start(upstreams, exchange, &target, interpreter_serve);
    else
        request_start(upstreams, exchange, &target, target.port ? ports_serve : control_serve);
}

/* No error quotes the request, which may have a key in the wrong place. */
void routes_serve(struct upstreams *upstreams, struct exchange *exchange)
{
    const struct route *route = find_route(exchange_path(exchange));

    if (!route || target_is_named(exchange))
        serve_e2b(upstreams, exchange);
    else if (browser_page_sent(exchange))
        refuse(exchange, 0, page_error());
    else
        serve_route(route, upstreams, exchange);
}
