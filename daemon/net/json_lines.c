#include "daemon/net/json_lines.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static bool is_blank(struct bytes line)
{
    for (size_t i = 0; i < line.size; i++) {
        if (!isspace(line.data[i]))
            return false;
    }
    return true;
}

static void drop_returned(struct json_lines *lines)
{
    struct buffer *text = &lines->text;

    if (lines->start == 0)
        return;
    text->size -= lines->start;
    memmove(text->data, text->data + lines->start, text->size);
    lines->scanned -= lines->start;
    lines->start = 0;
}

json_t *json_lines_next(struct json_lines *lines)
{
    const struct buffer *text = &lines->text;

    while (lines->scanned < text->size) {
        if (text->data[lines->scanned++] != '\n')
            continue;

        struct bytes line = {text->data + lines->start, lines->scanned - lines->start};

        lines->start = lines->scanned;
        if (!is_blank(line)) {
            json_t *value = json_loadb((const char *)line.data, line.size, JSON_ALLOW_NUL, NULL);

            return value ? value : json_null();
        }
    }
    drop_returned(lines);
    return NULL;
}
