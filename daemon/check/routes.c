#include "daemon/check/routes.h"

#include "daemon/config/forward_env.h"
#include "daemon/config/routes.h"
#include "daemon/config/upstream_proxy.h"
#include "daemon/net/url.h"

static void check_forwarding(struct check_report *report, const struct route *route,
                             const struct profile *profile)
{
    for (size_t i = 0; i < json_array_size(route->secrets); i++) {
        const json_t *name = json_array_get(route->secrets, i);

        if (value_list_has(profile->settings->forward_env, name))
            check_report_add(
                report, CHECK_WARNING,
                "route %s: the profile %s gives its sandboxes %s; take it out of `forward_env`",
                route->name, profile->name, json_string_value(name));
    }
}

static void check_route(struct check_report *report, const struct config *config,
                        const struct route *route)
{
    json_auto_t *secrets = NULL;
    json_auto_t *headers = NULL;
    AUTO_ERROR struct error *error = forward_variables(config->env_file, route->secrets, &secrets);

    if (error || (error = routes_fill_headers(route, secrets, &headers)))
        check_report_add(report, CHECK_WARNING, "route %s: %s", route->name, error->message);
    else
        check_report_add(
            report, CHECK_OK, "route %s: %s leads to %s:%d%s", route->name, route->variable,
            route->destination.host, route->destination.port,
            upstream_proxy_for(config, &route->destination) ? ", through the upstream proxy" : "");
    for (size_t i = 0; i < config->profile_count; i++)
        check_forwarding(report, route, &config->profiles[i]);
}

void check_routes(struct check_report *report, const struct config *config)
{
    AUTO_URL struct url proxy = {0};

    if (config->upstream_proxy && url_read(config->upstream_proxy, &proxy))
        check_report_add(report, CHECK_OK, "upstream proxy: %s:%s", proxy.host, proxy.port);
    for (size_t i = 0; i < config->route_count; i++)
        check_route(report, config, &config->routes[i]);
}
