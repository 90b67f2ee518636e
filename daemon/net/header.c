#include "daemon/net/header.h"

#include <ctype.h>
#include <string.h>

#include "protocol/memory.h"

static bool is_token(char character)
{
    return isalnum((unsigned char)character) || (character && strchr("!#$%&'*+-.^_`|~", character));
}

bool header_is_valid(const char *line, size_t size)
{
    size_t at = 0;

    while (at < size && is_token(line[at]))
        at++;
    if (at == 0 || at == size || line[at] != ':')
        return false;
    for (; at < size; at++)
        if (iscntrl((unsigned char)line[at]) && line[at] != '\t')
            return false;
    return true;
}

const char *header_value(const char *line)
{
    const char *value = line + strcspn(line, ":") + 1;

    return value + strspn(value, " \t");
}

static int fold(char character)
{
    return character == '_' ? '-' : tolower((unsigned char)character);
}

bool header_is(const char *line, const char *name)
{
    for (; *name && *name != ':'; line++, name++) {
        if (strcmp(name, "*") == 0)
            return true;
        if (fold(*line) != fold(*name))
            return false;
    }
    return *line == ':';
}

const char *header_find(const json_t *lines, const char *name)
{
    for (size_t i = 0; i < json_array_size(lines); i++)
        if (header_is(json_string_value(json_array_get(lines, i)), name))
            return json_string_value(json_array_get(lines, i));
    return NULL;
}

bool header_is_hop_by_hop(const char *line)
{
    static const char *const names[] = {
        "Connection", "HTTP2-Settings", "Keep-Alive",        "Proxy-*",
        "TE",         "Trailer",        "Transfer-Encoding", "Upgrade",
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (header_is(line, names[i]))
            return true;
    return false;
}
