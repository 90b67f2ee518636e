#include "daemon/methods/repo/clone_source.h"

#include <string.h>

#define NAME_CHARACTERS VALUE_ALPHANUMERIC "-_."
#define HTTP_PORT 80
#define HTTPS_PORT 443

static bool is_short_name(const char *repo)
{
    size_t owner = strspn(repo, NAME_CHARACTERS);
    size_t name = repo[owner] == '/' ? strspn(repo + owner + 1, NAME_CHARACTERS) : 0;

    return owner > 0 && name > 0 && !repo[owner + 1 + name];
}

static bool read_url(const char *url, const char *scheme, uint16_t port, struct destination *found)
{
    if (strncmp(url, scheme, strlen(scheme)) != 0)
        return false;

    const char *start = url + strlen(scheme);
    AUTO_FREE char *authority = xstrndup(start, strcspn(start, "/?#"));
    const char *at = strchr(authority, '@');

    /* Parsers differ on a backslash, and git must reach the host that was judged. */
    return !strchr(authority, '\\') &&
           host_pattern_read_destination(at ? at + 1 : authority, port, found);
}

bool clone_source_parse(const char *repo, struct clone_source *source)
{
    *source = (struct clone_source){.is_remote = !*repo || !strchr("/.~", *repo)};

    AUTO_FREE char *location = source->is_remote && is_short_name(repo)
                                   ? xasprintf("https://github.com/%s", repo)
                                   : xstrdup(repo);
    if (source->is_remote && !read_url(location, "https://", HTTPS_PORT, &source->destination) &&
        !read_url(location, "http://", HTTP_PORT, &source->destination))
        return false;
    source->location = TAKE(location);
    return true;
}

char *clone_source_show(const struct clone_source *source)
{
    const char *url = source->location;

    if (!source->is_remote)
        return xstrdup(url);

    const char *authority = strstr(url, "://") + strlen("://");
    const char *at = memrchr(authority, '@', strcspn(authority, "/?#"));
    const char *host = at ? at + 1 : authority;
    return xasprintf("%.*s%.*s", (int)(authority - url), url, (int)strcspn(host, "?#"), host);
}
