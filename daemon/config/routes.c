#include "daemon/config/routes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/net/header.h"
#include "daemon/net/url.h"
#include "protocol/buffer.h"

/* Values. */

static bool read_destination(const struct url *url, struct destination *destination)
{
    AUTO_FREE char *authority = xasprintf("%s:%s", url->host, url->port);

    return host_pattern_read_destination(authority, 0, destination);
}

static struct error *parse_url(const char *name, const json_t *value, json_t **result)
{
    AUTO_URL struct url url = {0};
    struct destination destination;
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error)
        return error;
    if (!url_read(text, &url) || !read_destination(&url, &destination) || strstr(text, "${"))
        return value_error(name, "needs an http:// or https:// URL, such as "
                                 "`https://api.example.com/v1`");
    if (url.has_user || strpbrk(text, "?#"))
        return value_error(name,
                           "cannot have a user, a query or a fragment: put a key in `header`");
    *result = value_new_text(url.whole);
    return NULL;
}

/* The length of the NAME in the `${NAME}` with which `text` starts, or 0. */
static size_t secret_length(const char *text)
{
    if (strncmp(text, "${", 2) != 0 || isdigit((unsigned char)text[2]))
        return 0;

    size_t length = strspn(text + 2, VALUE_ALPHANUMERIC "_");
    return text[2 + length] == '}' ? length : 0;
}

static struct error *parse_header(const char *name, const json_t *value, json_t **result)
{
    const char *line = json_string_value(value);

    if (!line || !header_is_valid(line, json_string_length(value)) ||
        strcspn(line, "$") < strcspn(line, ":"))
        return value_error(name, "needs a name, a colon and a value, as in "
                                 "`Authorization: Bearer ${KEY}`");
    if (header_is_hop_by_hop(line) || header_is(line, "Content-Length") ||
        header_is(line, "Expect") || header_is(line, "Sandboxd-*"))
        return value_error(name, "cannot set %.*s, which is the daemon's: remove the line",
                           (int)strcspn(line, ":"), line);
    for (const char *at = line; (at = strchr(at, '$')); at++)
        if (!secret_length(at))
            return value_error(name, "has a `$` that does not start a `${NAME}`: write it so, and "
                                     "put a value that has a `$` in such a variable");
    *result = value_share(value);
    return NULL;
}

/* Headers have commas of their own. */
static bool starts_no_item(const char *piece)
{
    (void)piece;
    return false;
}

const struct value_kind routes_url = {SHAPE_TEXT, parse_url};
const struct value_kind routes_header_list = {SHAPE_SEQUENCE, parse_header, starts_no_item};

/* Sections. */

static json_t *list_secrets(const json_t *headers)
{
    json_t *names = xcheck(json_array());

    for (size_t i = 0; i < json_array_size(headers); i++) {
        const char *line = json_string_value(json_array_get(headers, i));

        for (const char *at = line; (at = strchr(at, '$')); at++)
            json_array_append_new(names, json_stringn(at + 2, secret_length(at)));
    }
    return names;
}

static struct error *build_route(const struct section *section, struct route *route)
{
    const json_t *headers = json_object_get(section->values, "header");
    AUTO_URL struct url url = {0};

    *route = (struct route){
        .name = xstrdup(section->name),
        .url = xstrdup(json_string_value(json_object_get(section->values, "url"))),
        .variable = xstrdup(json_string_value(json_object_get(section->values, "variable"))),
        .headers = headers ? value_share(headers) : xcheck(json_array()),
        .secrets = list_secrets(headers),
    };
    if (!route->url || !url_read(route->url, &url) || !read_destination(&url, &route->destination))
        return value_error("url", "is missing from [route %s]: say where its requests go",
                           route->name);
    if (!route->variable)
        return value_error("variable",
                           "is missing from [route %s]: name the variable in which a "
                           "sandbox finds it, such as OPENAI_BASE_URL",
                           route->name);
    return NULL;
}

static struct error *check_name(const struct config *config, const char *name)
{
    if (routes_find(config, name))
        return NULL;
    return value_error("routes", "names `%s`, but the configuration has no [route %s]", name, name);
}

static struct error *check_policy(const struct config *config)
{
    struct error *error = NULL;

    for (size_t i = 0; !error && i < json_array_size(config->policy->routes); i++) {
        const char *name = json_string_value(json_array_get(config->policy->routes, i));

        if (!strchr(name, '*'))
            error = check_name(config, name);
    }
    return error;
}

struct error *routes_build(const struct document *document, struct config *config)
{
    struct error *error = NULL;

    config->routes = xcalloc(document->route_count + 1, sizeof(*config->routes));
    for (size_t i = 0; !error && i < document->route_count; i++)
        error = document_locate(
            document, &document->routes[i],
            build_route(&document->routes[i], &config->routes[config->route_count++]));
    for (size_t i = 0; !error && i < document->profile_count; i++) {
        const struct section *profile = &document->profiles[i];

        error = document_locate(document, profile,
                                routes_check(config, json_object_get(profile->values, "routes")));
    }
    return error ? error : document_locate(document, &document->policy, check_policy(config));
}

void routes_free(struct config *config)
{
    for (size_t i = 0; i < config->route_count; i++) {
        free(config->routes[i].name);
        free(config->routes[i].url);
        free(config->routes[i].variable);
        json_decref(config->routes[i].headers);
        json_decref(config->routes[i].secrets);
    }
    free(config->routes);
}

/* Use. */

const struct route *routes_find(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->route_count; i++)
        if (strcmp(config->routes[i].name, name) == 0)
            return &config->routes[i];
    return NULL;
}

struct error *routes_check(const struct config *config, const json_t *names)
{
    json_auto_t *by_variable = xcheck(json_object());

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const struct route *route = routes_find(config, name);

        if (!route)
            return check_name(config, name);

        const char *other = json_string_value(json_object_get(by_variable, route->variable));
        if (other)
            return value_error("routes", "names `%s` and `%s`, which both set %s: keep one of them",
                               other, name, route->variable);
        json_object_set(by_variable, route->variable, json_array_get(names, i));
    }
    return NULL;
}

static struct error *fill_header(const char *text, const json_t *secrets, struct buffer *line)
{
    for (const char *at; (at = strchr(text, '$')); text = strchr(at, '}') + 1) {
        AUTO_FREE char *name = xstrndup(at + 2, secret_length(at));
        const json_t *secret = json_object_get(secrets, name);

        if (json_string_length(secret) == 0)
            return error_new(ERROR_NOT_FOUND,
                             "%s has no value in the daemon's environment or its env_file", name);
        buffer_append(line, text, (size_t)(at - text));
        buffer_append(line, json_string_value(secret), json_string_length(secret));
        if (!header_is_valid((const char *)line->data, line->size))
            return error_new(ERROR_INVALID_PARAMS,
                             "the value of %s has a line break or another control character", name);
    }
    buffer_append(line, text, strlen(text));
    return NULL;
}

struct error *routes_fill_headers(const struct route *route, const json_t *secrets,
                                  json_t **headers)
{
    json_auto_t *lines = xcheck(json_array());

    for (size_t i = 0; i < json_array_size(route->headers); i++) {
        AUTO_BUFFER struct buffer line = {0};
        struct error *error =
            fill_header(json_string_value(json_array_get(route->headers, i)), secrets, &line);

        if (error)
            return error;
        json_array_append_new(lines, json_stringn_nocheck((const char *)line.data, line.size));
    }
    *headers = TAKE(lines);
    return NULL;
}
