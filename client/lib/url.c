#include "client/lib/url.h"

#include <stdio.h>
#include <string.h>

#include "client/lib/error.h"

#define SCHEME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-"
#define MAX_URL_LENGTH 2048
#define KEY_DIGITS 40

bool sandboxd_url_is(const char *text)
{
    size_t scheme = strspn(text, SCHEME_CHARACTERS);
    return scheme > 0 && strncmp(text + scheme, "://", strlen("://")) == 0;
}

static bool has_key(const char *text)
{
    for (; (text = strchr(text, '_')); text++) {
        if (strspn(text + 1, "0123456789abcdefABCDEF") >= KEY_DIGITS)
            return true;
    }
    return false;
}

static bool is_printable(const char *text)
{
    while (*text > ' ' && *text <= '~')
        text++;
    return !*text;
}

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

static void drop_end(struct sandboxd_span *span, const char *end)
{
    int size = (int)strlen(end);
    if (span->size >= size && memcmp(span->text + span->size - size, end, (size_t)size) == 0)
        span->size -= size;
}

static bool split(const struct sandboxd_libraries *libraries, struct sandboxd_url *url)
{
    struct http_parser_url parts = {0};
    size_t length = strlen(url->text);
    if (length > MAX_URL_LENGTH || !is_printable(url->text) ||
        libraries->http_parser_parse_url(url->text, length, false, &parts) != 0 ||
        parts.field_data[UF_HOST].len >= sizeof(url->host))
        return false;

    uint16_t usual_port = url->is_secure ? 443 : 80;
    uint16_t port = parts.field_set & (1 << UF_PORT) ? parts.port : usual_port;
    snprintf(url->port, sizeof(url->port), "%hu", port);
    memcpy(url->host, url->text + parts.field_data[UF_HOST].off, parts.field_data[UF_HOST].len);

    const char *authority = strchr(url->text, ':') + strlen("://");
    const char *path = strchrnul(authority, '/');
    url->authority = (struct sandboxd_span){(int)(path - authority), authority};
    url->prefix = (struct sandboxd_span){(int)strlen(path), path};
    drop_end(&url->prefix, "/");
    drop_end(&url->prefix, "/rpc");
    return port != 0;
}

/* Neither error quotes it, since it may hold a secret. */
struct sandboxd_error *sandboxd_url_parse(const struct sandboxd_libraries *libraries,
                                          const char *text, struct sandboxd_url *url)
{
    *url = (struct sandboxd_url){text, starts_with(text, "https://")};
    if (strpbrk(text, "@?#") || has_key(text))
        return sandboxd_error_new("invalid_use", "a gateway's URL cannot hold a user, a password, "
                                                 "a query or a key: put the key in SANDBOXD_KEY");
    if (!(url->is_secure || starts_with(text, "http://")) || !split(libraries, url))
        return sandboxd_error_new("invalid_use", "a gateway's URL must look like "
                                                 "https://HOST:PORT or http://HOST:PORT");
    return NULL;
}
