#include "daemon/backend/docker/api/reply.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define END_OF_HEAD "\r\n\r\n"
#define CONTENT_LENGTH "\r\nContent-Length:"
#define STATUS_LINE_START "HTTP/1."
#define STATUS_OFFSET (sizeof("HTTP/1.1 ") - 1)

const char *reply_string(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));

    return value ? value : "";
}

json_t *reply_parse(struct bytes body)
{
    return body.size > 0 ? json_loadb((const char *)body.data, body.size, JSON_ALLOW_NUL, NULL)
                         : NULL;
}

static char *words_of(struct bytes body)
{
    json_auto_t *json = reply_parse(body);
    const char *message = reply_string(json, "message");
    char *words = *message || body.size == 0 ? xstrdup(message)
                                             : xstrndup((const char *)body.data, body.size);
    size_t size = strlen(words);

    while (size > 0 && (isspace((unsigned char)words[size - 1]) || words[size - 1] == '.'))
        words[--size] = '\0';
    return words;
}

struct error *reply_refusal(int status, struct bytes body)
{
    if (status / 100 == REPLY_OK / 100 || status == REPLY_SWITCHING_PROTOCOLS ||
        status == REPLY_NOT_MODIFIED)
        return NULL;

    AUTO_FREE char *words = words_of(body);

    if (!*words)
        return error_new(ERROR_ENGINE_ERROR, "the engine refused with HTTP status %d", status);
    return error_new(ERROR_ENGINE_ERROR, "the engine refused: %s", words);
}

struct error *reply_lacks(const char *what)
{
    return error_new(ERROR_ENGINE_ERROR, "the engine's answer lacks %s", what);
}

static int status_of(const char *head)
{
    if (strlen(head) <= STATUS_OFFSET ||
        strncmp(head, STATUS_LINE_START, strlen(STATUS_LINE_START)) != 0)
        return 0;

    long status = strtol(head + STATUS_OFFSET, NULL, 10);

    return status >= 100 && status <= 599 ? (int)status : 0;
}

bool reply_split_head(struct bytes reply, struct reply_head *head)
{
    const uint8_t *end =
        reply.size > 0 ? memmem(reply.data, reply.size, END_OF_HEAD, strlen(END_OF_HEAD)) : NULL;

    if (!end)
        return false;

    struct bytes front = bytes_take(&reply, (size_t)(end - reply.data) + strlen(END_OF_HEAD));
    AUTO_FREE char *text = xstrndup((const char *)front.data, front.size);
    const char *length = strcasestr(text, CONTENT_LENGTH);

    *head = (struct reply_head){status_of(text), reply};
    return head->status <= REPLY_OK || !length ||
           reply.size >= strtoull(length + strlen(CONTENT_LENGTH), NULL, 10);
}
