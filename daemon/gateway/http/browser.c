#include "daemon/gateway/http/browser.h"

#include <string.h>

#include "daemon/net/address.h"
#include "protocol/memory.h"

/* Any other name may be a page's own, pointed at this machine once the page has loaded. */
static bool cannot_be_rebound(const char *host)
{
    AUTO_FREE char *name = xstrndup(host, strcspn(host, ":"));
    struct in6_addr address;

    return host[0] == '[' || strcasecmp(name, "localhost") == 0 || address_read(name, &address);
}

static bool names_host(const struct exchange *exchange, const char *origin)
{
    const char *host = exchange_header(exchange, "Host");
    const char *authority = strstr(origin, "://");

    return host && authority && strcasecmp(authority + strlen("://"), host) == 0;
}

/* Some WebSocket libraries name the server itself as their origin, where there is no page. */
static bool is_own_origin(const struct exchange *exchange, const char *origin)
{
    return names_host(exchange, origin) && (exchange_is_encrypted(exchange) ||
                                            cannot_be_rebound(exchange_header(exchange, "Host")));
}

bool browser_page_sent(const struct exchange *exchange)
{
    const char *origin = exchange_header(exchange, "Origin");
    const char *site = exchange_header(exchange, "Sec-Fetch-Site");

    /* `none` is an address that the user typed. */
    return (site && strcmp(site, "none") != 0) || (origin && !is_own_origin(exchange, origin));
}

bool browser_is_same_origin(const struct exchange *exchange)
{
    const char *origin = exchange_header(exchange, "Origin");
    const char *site = exchange_header(exchange, "Sec-Fetch-Site");

    return (!site || strcmp(site, "same-origin") == 0) && (!origin || names_host(exchange, origin));
}
