#include "daemon/sandbox/env.h"

#include <string.h>

#include "daemon/config/forward_env.h"
#include "daemon/config/routes.h"
#include "daemon/settings/host_pattern.h"
#include "daemon/tunnel/proxy.h"
#include "daemon/tunnel/route_request.h"
#include "protocol/message.h"

void env_put(struct buffer *message, const json_t *variables)
{
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)variables, name, value) {
        if (!json_is_string(value))
            continue;
        AUTO_FREE char *variable = xasprintf("%s=%s", name, json_string_value(value));
        message_put_string(message, FIELD_VARIABLE, variable);
    }
}

void env_put_as_forwarded(struct buffer *message, const json_t *variables)
{
    const char *name;
    json_t *value;

    env_put(message, variables);
    json_object_foreach((json_t *)variables, name, value)
        message_put_string(message, FIELD_FORWARDED, name);
}

struct error *env_put_forwarded(struct buffer *message, const struct settings *settings)
{
    json_auto_t *variables = NULL;

    if (json_array_size(settings->forward_env) == 0)
        return NULL;

    struct error *error = forward_variables(NULL, settings->forward_env, &variables);
    env_put_as_forwarded(message, variables);
    return error;
}

/* The names for loopback that still mean the sandbox's own, and `direct`. The caller frees it. */
static char *list_unproxied(const json_t *allow_hosts, const json_t *direct)
{
    static const struct {
        const char *host;
        const char *item;
    } loopback[] = {{"localhost", "localhost"}, {"127.0.0.1", "127.0.0.1"}, {"[::1]", "::1"}};
    struct buffer list = {0};

    for (size_t i = 0; i < COUNT_OF(loopback); i++) {
        if (host_pattern_names(allow_hosts, loopback[i].host))
            continue;
        if (list.size > 0)
            buffer_append(&list, ",", 1);
        buffer_append(&list, loopback[i].item, strlen(loopback[i].item));
    }
    for (size_t i = 0; i < json_array_size(direct); i++) {
        const json_t *host = json_array_get(direct, i);

        buffer_append(&list, ",", list.size > 0);
        buffer_append(&list, json_string_value(host), json_string_length(host));
    }
    buffer_append(&list, "", 1);
    return (char *)list.data;
}

void env_put_proxy(struct buffer *message, const struct settings *settings, uint16_t port,
                   const json_t *direct)
{
    AUTO_FREE char *url = proxy_url(port);
    AUTO_FREE char *unproxied = list_unproxied(settings->allow_hosts, direct);
    json_auto_t *variables =
        xcheck(json_pack("{ss ss ss ss ss ss}", "HTTP_PROXY", url, "http_proxy", url, "HTTPS_PROXY",
                         url, "https_proxy", url, "NO_PROXY", unproxied, "no_proxy", unproxied));
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)settings->env, name, value)
        json_object_del(variables, name);
    env_put(message, variables);
    message_put_string(message, FIELD_DEFAULT, "NODE_USE_ENV_PROXY=1");
}

void env_put_routes(struct buffer *message, const struct settings *settings,
                    const struct config *config, uint16_t port)
{
    for (size_t i = 0; i < json_array_size(settings->routes); i++) {
        const struct route *route =
            routes_find(config, json_string_value(json_array_get(settings->routes, i)));

        if (!route || json_object_get(settings->env, route->variable))
            continue;

        AUTO_FREE char *url = route_request_base(port, route->name);
        AUTO_FREE char *variable = xasprintf("%s=%s", route->variable, url);
        message_put_string(message, FIELD_VARIABLE, variable);
    }
}

void env_put_image_defaults(struct buffer *message, const struct settings *settings)
{
    /* Not in the image itself, so that one that an earlier release built has it too. */
    if (settings->image && strcmp(settings->image, SETTINGS_DEFAULT_IMAGE) == 0)
        message_put_string(message, FIELD_DEFAULT, "PYTHONUNBUFFERED=1");
}

json_t *env_from_result(struct bytes result)
{
    json_t *variables = json_object();
    const char *variable;

    /* jansson passes over what is not UTF-8, which no caller can have set. */
    while ((variable = message_next_string(&result, FIELD_VARIABLE))) {
        size_t length = strcspn(variable, "=");
        AUTO_FREE char *name = xstrndup(variable, length);

        if (variable[length])
            json_object_set_new(variables, name, json_string(variable + length + 1));
    }
    return variables;
}

char *env_unknown_names(const struct settings *settings)
{
    struct buffer names = {0};
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)settings->env, name, value) {
        if (!json_is_null(value))
            continue;
        if (names.size > 0)
            buffer_append(&names, ", ", 2);
        buffer_append(&names, name, strlen(name));
    }
    if (names.size > 0)
        buffer_append(&names, "", 1);
    return (char *)names.data;
}

bool env_fill(const struct settings **settings, const json_t *offer)
{
    json_t *found = json_object();
    json_auto_t *layer = json_pack("{so}", "env", found);
    const struct settings *filled;
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)(*settings)->env, name, value)
        if (json_is_null(value) && json_is_string(json_object_get(offer, name)))
            json_object_set(found, name, json_object_get(offer, name));
    if (json_object_size(found) == 0)
        return false;

    AUTO_ERROR struct error *error = settings_apply(*settings, layer, &filled);
    if (error)
        return false;
    settings_unref(*settings);
    *settings = filled;
    return true;
}
