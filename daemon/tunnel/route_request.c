#include "daemon/tunnel/route_request.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/net/header.h"
#include "daemon/settings/value.h"

#define ORIGIN "http://127.0.0.1:%d"
#define PREFIX "/route/"
/* Each server on the way may decode a path once. */
#define MAX_DECODINGS 4

char *route_request_base(uint16_t port, const char *name)
{
    return xasprintf(ORIGIN PREFIX "%s", port, name);
}

char *route_request_name(const char *target, uint16_t port, const char **rest)
{
    AUTO_FREE char *origin = xasprintf(ORIGIN, port);

    if (strncmp(target, origin, strlen(origin)) == 0)
        target += strlen(origin);
    if (strncmp(target, PREFIX, strlen(PREFIX)) != 0)
        return NULL;
    target += strlen(PREFIX);
    *rest = target + strcspn(target, "/? ");

    AUTO_FREE char *name = xstrndup(target, (size_t)(*rest - target));
    return strlen(name) <= VALUE_MAX_NAME && value_is_name(name) ? TAKE(name) : NULL;
}

/* In place. Returns the new size. */
static size_t decode(uint8_t *path, size_t size)
{
    size_t kept = 0;

    for (size_t i = 0; i < size; i++) {
        if (path[i] == '%' && i + 2 < size && isxdigit(path[i + 1]) && isxdigit(path[i + 2])) {
            path[kept++] =
                (uint8_t)strtol((char[]){(char)path[i + 1], (char)path[i + 2], 0}, NULL, 16);
            i += 2;
        } else {
            path[kept++] = path[i];
        }
    }
    path[kept] = '\0';
    return kept;
}

/* Servers drop all sorts of things after two dots, as in `..;x`, so no segment may start so. */
static bool is_plain(const char *path, size_t size)
{
    static const char *const tricks[] = {
        "/..", "\\..", "%u00", "\xc0", "\xc1", "\xe0\x80", /* overlong UTF-8 */
    };

    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)path[i]))
            return false;
    for (size_t i = 0; i < COUNT_OF(tricks); i++)
        if (strcasestr(path, tricks[i]))
            return false;
    return true;
}

static bool stays_below(const char *rest)
{
    AUTO_FREE char *path = xstrndup(rest, strcspn(rest, "?"));
    size_t size = strlen(path);

    for (int i = 0; i <= MAX_DECODINGS; i++) {
        size_t earlier = size;

        size = decode((uint8_t *)path, size);
        if (size == earlier)
            return is_plain(path, size);
    }
    return false;
}

char *route_request_url(const char *url, const char *rest)
{
    size_t length = strlen(url);

    if (!strchr("/?", *rest) || !stays_below(rest))
        return NULL;
    /* A path that starts with two slashes looks like another host's. */
    while (rest[0] == '/' && rest[1] == '/')
        rest++;
    return xasprintf("%.*s%s", (int)length - (*rest == '/' && url[length - 1] == '/'), url, rest);
}

/* Those by which some servers let a request name another host, path, method or sender. */
static bool is_override(const char *line)
{
    static const char *const names[] = {
        "Forwarded",         "Sandboxd-*",   "X-Forwarded-*", "X-Host",        "X-HTTP-Method*",
        "X-Method-Override", "X-Original-*", "X-Real-IP",     "X-Rewrite-URL",
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (header_is(line, names[i]))
            return true;
    return false;
}

json_t *route_request_headers(const json_t *sent, const json_t *own)
{
    json_t *lines = xcheck(json_array());

    for (size_t i = 0; i < json_array_size(sent); i++) {
        const char *line = json_string_value(json_array_get(sent, i));

        if (!is_override(line) && !header_find(own, line))
            json_array_append(lines, json_array_get(sent, i));
    }
    for (size_t i = 0; i < json_array_size(own); i++)
        if (*header_value(json_string_value(json_array_get(own, i))))
            json_array_append(lines, json_array_get(own, i));
    return lines;
}
