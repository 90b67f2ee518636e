/* Splits what a client sends into lines. It looks at each byte once, and holds nothing when idle.
 */
#pragma once

#include <stdbool.h>

#include "protocol/buffer.h"

struct lines;

enum lines_result {
    LINES_NONE, /* no whole line is left */
    LINES_LINE,
    LINES_TOO_LONG, /* once for each such line, as soon as that is known; its rest is skipped */
};

/* `limit` does not count a line's LF or CRLF. */
struct lines *lines_new(uint64_t limit);
void lines_free(struct lines *lines);

/* Room for the next read, and then how much of it was filled. Only after LINES_NONE. */
uint8_t *lines_reserve(struct lines *lines, size_t *size);
void lines_commit(struct lines *lines, size_t size);

/* Nothing more will come, so what is left is a line. */
void lines_end(struct lines *lines);

/* `*line` is valid until the next call. */
enum lines_result lines_next(struct lines *lines, struct bytes *line);

/* After LINES_LINE: up to `size` of the bytes behind it, which are then part of no line. */
struct bytes lines_take_raw(struct lines *lines, size_t size);

/* The bytes held. After LINES_NONE, they are the start of one line. */
size_t lines_size(const struct lines *lines);

/* Drops what is held, and what comes up to the next LF. */
void lines_skip(struct lines *lines);
