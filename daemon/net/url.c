#include "daemon/net/url.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "protocol/memory.h"

/* NULL if it has no such part. */
static char *get_part(CURLU *parsed, CURLUPart part)
{
    char *text = NULL;

    curl_url_get(parsed, part, &text, CURLU_DEFAULT_PORT);

    char *copy = xstrdup(text);
    curl_free(text);
    return copy;
}

bool url_read(const char *text, struct url *url)
{
    url->is_https = strncasecmp(text, "https://", strlen("https://")) == 0;
    if (!url->is_https && strncasecmp(text, "http://", strlen("http://")) != 0)
        return false;

    CURLU *parsed = xcheck(curl_url());
    if (curl_url_set(parsed, CURLUPART_URL, text, 0) == CURLUE_OK) {
        AUTO_FREE char *user = get_part(parsed, CURLUPART_USER);
        AUTO_FREE char *path = get_part(parsed, CURLUPART_PATH);

        url->whole = get_part(parsed, CURLUPART_URL);
        url->host = get_part(parsed, CURLUPART_HOST);
        url->port = get_part(parsed, CURLUPART_PORT);
        url->has_user = user != NULL;
        url->has_path = path && strcmp(path, "/") != 0;
    }
    curl_url_cleanup(parsed);
    return url->whole && url->host && url->port;
}

void url_clear(struct url *url)
{
    free(url->whole);
    free(url->host);
    free(url->port);
}
