#include "daemon/config/upstream_proxy.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "daemon/net/address.h"
#include "daemon/net/url.h"

#define SEPARATORS ", \t"

static struct error *parse_url(const char *name, const json_t *value, json_t **result)
{
    AUTO_URL struct url url = {0};
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error)
        return error;

    AUTO_FREE char *whole = xasprintf("%s%s", strstr(text, "://") ? "" : "http://", text);
    if (!url_read(whole, &url) || url.is_https || url.has_path || strpbrk(text, "?#") ||
        strstr(text, "${"))
        return value_error(name, "needs a URL such as `http://user:password@proxy:3128`, with that "
                                 "scheme, and with the user and password percent-encoded");
    *result = value_new_text(url.whole);
    return NULL;
}

static struct error *parse_exception(const char *name, const json_t *value, json_t **result)
{
    const char *text;
    struct error *error = value_get_text(name, value, &text);

    if (error)
        return error;
    if (!address_is_range(text) && text[strspn(text, VALUE_ALPHANUMERIC "_.-*:[]")])
        return value_error(name, "takes names, addresses and ranges, with commas between them");
    *result = value_share(value);
    return NULL;
}

const struct value_kind upstream_proxy_url = {SHAPE_TEXT, parse_url};
const struct value_kind upstream_proxy_exceptions = {SHAPE_SET, parse_exception};

json_t *upstream_proxy_usual_exceptions(void)
{
    const char *lower = getenv("no_proxy");
    AUTO_FREE char *text = xstrdup(lower && *lower ? lower : getenv("NO_PROXY"));
    json_t *items = xcheck(json_array());
    char *rest = text;

    for (const char *item; (item = strsep(&rest, SEPARATORS));)
        if (*item)
            json_array_append_new(items, json_string_nocheck(item));
    return items;
}

static bool is_in_range(const char *host, const char *range)
{
    const char *start = host + (*host == '[');
    AUTO_FREE char *bare = xstrndup(start, strcspn(start, "]"));
    struct in6_addr address;

    return address_read(bare, &address) && address_is_in_range(&address, range);
}

static bool is_or_is_below(const char *name, const char *domain)
{
    size_t length = strlen(name);
    size_t tail = strlen(domain);

    return length >= tail && strcasecmp(name + length - tail, domain) == 0 &&
           (length == tail || name[length - tail - 1] == '.');
}

static bool excepts(const char *item, const struct destination *destination)
{
    AUTO_FREE char *with_port = xasprintf("%s:%d", destination->host, destination->port);
    const char *domain = item + strspn(item, "*.");

    if (address_is_range(item))
        return is_in_range(destination->host, item);
    return strcmp(item, "*") == 0 || is_or_is_below(destination->host, domain) ||
           is_or_is_below(with_port, domain);
}

const char *upstream_proxy_for(const struct config *config, const struct destination *destination)
{
    for (size_t i = 0; config->upstream_proxy && i < json_array_size(config->no_proxy); i++)
        if (excepts(json_string_value(json_array_get(config->no_proxy, i)), destination))
            return NULL;
    return config->upstream_proxy;
}
