/* Cuts a reply that arrives in pieces into its JSON texts, one a line. */
#pragma once

#include <jansson.h>

#include "protocol/buffer.h"

/* All zeros is the start of a reply. Add to `text`, and clear it at the end. */
struct json_lines {
    struct buffer text;
    size_t start;   /* of the first line that was not returned */
    size_t scanned; /* up to here, that line has no end */
};

/* A new value, or NULL until a line is whole. A line that is neither blank nor JSON gives null. */
json_t *json_lines_next(struct json_lines *lines);
