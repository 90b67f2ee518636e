#include "protocol/utf8.h"

#include <stdbool.h>
#include <string.h>

#define HIGH_BITS UINT64_C(0x8080808080808080)

/* 0 if no character starts with `lead`. */
static size_t character_length(uint8_t lead)
{
    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;
    return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}

/* The second byte is what rules out overlong forms, surrogates, and what is past U+10FFFF. */
static bool may_follow_lead(uint8_t lead, uint8_t second)
{
    uint8_t lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;

    return second >= lowest && second <= highest;
}

/* How many bytes, at least 1, are right for a character of `length` that starts at `data`. */
static inline size_t matching_length(const uint8_t *data, size_t size, size_t length)
{
    size_t matched = 2;

    if (length < 2 || size < 2 || !may_follow_lead(data[0], data[1]))
        return 1;
    while (matched < length && matched < size && (data[matched] & 0xc0) == 0x80)
        matched++;
    return matched;
}

static size_t ascii_prefix(const uint8_t *data, size_t size)
{
    uint64_t words[4];
    size_t done = 0;

    for (; size - done >= sizeof(words); done += sizeof(words)) {
        memcpy(words, data + done, sizeof(words));
        if ((words[0] | words[1] | words[2] | words[3]) & HIGH_BITS)
            break;
    }
    while (done < size && data[done] < 0x80)
        done++;
    return done;
}

size_t utf8_valid_prefix(const uint8_t *data, size_t size)
{
    size_t done = 0;

    while (done < size) {
        size_t length = character_length(data[done]);

        if (length == 1)
            length = ascii_prefix(data + done, size - done);
        else if (matching_length(data + done, size - done, length) != length)
            break;
        done += length;
    }
    return done;
}

size_t utf8_invalid_length(const uint8_t *data, size_t size)
{
    return matching_length(data, size, character_length(data[0]));
}

size_t utf8_unfinished_suffix(const uint8_t *data, size_t size)
{
    for (size_t count = 1; count <= 3 && count <= size; count++) {
        const uint8_t *start = data + size - count;
        size_t length = character_length(*start);

        if (length > count && matching_length(start, count, length) == count)
            return count;
    }
    return 0;
}
