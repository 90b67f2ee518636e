#include "daemon/rpc/message/lines.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/memory.h"

/* The first is small enough for malloc to serve without a system call. */
#define FIRST_READ_SIZE ((size_t)64 << 10)
#define LATER_READ_SIZE ((size_t)256 << 10)
/* After many raw bytes come a short line and many more, which are best read into their own place.
 */
#define SHORT_READ_SIZE ((size_t)1 << 10)

struct lines {
    uint64_t limit;
    struct buffer held;
    size_t start;    /* of the next line */
    size_t searched; /* there is no LF from `start` to here */
    bool skipping;
    bool expects_raw;
};

struct lines *lines_new(uint64_t limit)
{
    struct lines *lines = xcalloc(1, sizeof(*lines));

    lines->limit = limit;
    return lines;
}

void lines_free(struct lines *lines)
{
    if (!lines)
        return;
    buffer_clear(&lines->held);
    free(lines);
}

uint8_t *lines_reserve(struct lines *lines, size_t *size)
{
    *size = lines->held.size > 0 || lines->skipping ? LATER_READ_SIZE : FIRST_READ_SIZE;
    if (lines->expects_raw)
        *size = SHORT_READ_SIZE;
    lines->expects_raw = false;
    return buffer_reserve(&lines->held, *size);
}

void lines_commit(struct lines *lines, size_t size)
{
    lines->held.size += size;
}

void lines_end(struct lines *lines)
{
    if (lines->held.size > lines->start)
        buffer_append(&lines->held, "\n", 1);
}

static bool take_line(struct lines *lines, struct bytes *line)
{
    const uint8_t *data = lines->held.data;
    size_t unsearched = lines->held.size - lines->searched;
    const uint8_t *end = unsearched ? memchr(data + lines->searched, '\n', unsearched) : NULL;

    if (!end) {
        lines->searched = lines->held.size;
        return false;
    }
    *line = (struct bytes){data + lines->start, (size_t)(end - data) - lines->start};
    if (line->size > 0 && end[-1] == '\r')
        line->size--;
    lines->start = lines->searched = (size_t)(end - data) + 1;
    return true;
}

/* Keeps only the unfinished line, in memory of about its size. */
static void compact(struct lines *lines)
{
    struct buffer *held = &lines->held;
    struct buffer rest = {0};
    size_t size = held->size - lines->start;

    if (lines->start == 0 && size > held->capacity / 4)
        return;
    if (size > 0)
        buffer_append(&rest, held->data + lines->start, size);
    buffer_clear(held);
    *held = rest;
    lines->start = 0;
    lines->searched = size;
}

void lines_skip(struct lines *lines)
{
    buffer_clear(&lines->held);
    lines->start = lines->searched = 0;
    lines->skipping = true;
}

enum lines_result lines_next(struct lines *lines, struct bytes *line)
{
    if (lines->skipping && !take_line(lines, line)) {
        lines_skip(lines);
        return LINES_NONE;
    }
    lines->skipping = false;
    if (take_line(lines, line))
        return line->size > lines->limit ? LINES_TOO_LONG : LINES_LINE;
    compact(lines);

    size_t size = lines->held.size;

    if (size == 0 || size - (lines->held.data[size - 1] == '\r') <= lines->limit)
        return LINES_NONE;
    lines_skip(lines);
    return LINES_TOO_LONG;
}

struct bytes lines_take_raw(struct lines *lines, size_t size)
{
    struct bytes rest = buffer_bytes(&lines->held);

    bytes_take(&rest, lines->start);

    struct bytes raw = bytes_take(&rest, size);

    lines->start = lines->searched = lines->start + raw.size;
    lines->expects_raw |= size >= FIRST_READ_SIZE / 2;
    return raw;
}

size_t lines_size(const struct lines *lines)
{
    return lines->held.size;
}
