#include "protocol/escape.h"

#include <ctype.h>
#include <endian.h>
#include <string.h>

#include "protocol/utf8.h"

#define BLOCK_SIZE 16
#define UNIT_SIZE 6 /* \u0000, the longest form of one byte */

/* The letter after the backslash, for each byte that needs one. */
static const uint8_t letters[256] = {
    'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'b',         't',           'n', 'u',
    'f', 'r', 'u', 'u', 'u', 'u', 'u', 'u', 'u',         'u',           'u', 'u',
    'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', ['"'] = '"', ['\\'] = '\\',
};

static const uint8_t meanings[256] = {
    ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
    ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
};

/* A bit for each byte of a whole block that needs an escape. The first byte's is the lowest. */
static inline unsigned find_special(const uint8_t *at)
{
    /* A product with this has the lowest bit of each of eight bytes in its top byte. */
    const uint64_t gather = 0x0102040810204080;
    uint8_t block __attribute__((vector_size(BLOCK_SIZE)));
    uint64_t halves[2];

    memcpy(&block, at, BLOCK_SIZE);
    block = (__typeof__(block))((block < ' ') | (block == '"') | (block == '\\')) & 1;
    memcpy(halves, &block, BLOCK_SIZE);
    if ((halves[0] | halves[1]) == 0)
        return 0;
    return (unsigned)(le64toh(halves[0]) * gather >> 56 | le64toh(halves[1]) * gather >> 56 << 8);
}

static inline bool starts_with_plain_block(const uint8_t *at, const uint8_t *end)
{
    return end - at >= BLOCK_SIZE && find_special(at) == 0;
}

static inline const uint8_t *block_end(const uint8_t *at, const uint8_t *end)
{
    return end - at < BLOCK_SIZE ? end : at + BLOCK_SIZE;
}

/* Always writes two bytes: a branch on where lines end could not be predicted. */
static inline uint8_t *encode_byte(uint8_t byte, uint8_t *out)
{
    uint8_t letter = letters[byte];

    out[0] = letter ? '\\' : byte;
    out[1] = letter;
    if (letter != 'u')
        return out + 1 + (letter != 0);
    out[2] = out[3] = '0';
    out[4] = (uint8_t)('0' + (byte >> 4));
    out[5] = (uint8_t) "0123456789abcdef"[byte & 15];
    return out + UNIT_SIZE;
}

static uint8_t *encode_valid(struct bytes text, uint8_t *out)
{
    const uint8_t *at = text.data;
    const uint8_t *end = at + text.size;

    /* Whole blocks are copied, which costs less than parts. What is too much is written over. */
    for (; end - at >= (ptrdiff_t)2 * BLOCK_SIZE; at += BLOCK_SIZE) {
        size_t done = 0;

        for (unsigned special = find_special(at); special; special &= special - 1) {
            size_t next = (size_t)__builtin_ctz(special);

            memcpy(out, at + done, BLOCK_SIZE);
            out = encode_byte(at[next], out + next - done);
            done = next + 1;
        }
        memcpy(out, at + done, BLOCK_SIZE);
        out += BLOCK_SIZE - done;
    }
    while (at < end)
        out = encode_byte(*at++, out);
    return out;
}

static uint8_t *encode_repairing(struct bytes text, uint8_t *out)
{
    while (text.size > 0) {
        out = encode_valid(bytes_take(&text, utf8_valid_prefix(text.data, text.size)), out);
        if (text.size > 0) {
            bytes_take(&text, utf8_invalid_length(text.data, text.size));
            out = mempcpy(out, UTF8_REPLACEMENT, strlen(UTF8_REPLACEMENT));
        }
    }
    return out;
}

size_t escape_encode(struct bytes *text, uint8_t *out, size_t room)
{
    size_t written = 0;

    while (text->size > 0 && room - written >= ESCAPE_LEAST_ROOM) {
        size_t size = (room - written) / UNIT_SIZE;

        if (size < text->size)
            size -= utf8_unfinished_suffix(text->data, size);
        written = (size_t)(encode_repairing(bytes_take(text, size), out + written) - out);
    }
    return written;
}

/* 0 unless a valid escape starts at `at`. */
static inline size_t escape_length(const uint8_t *at, const uint8_t *end)
{
    if (at[0] != '\\' || end - at < 2)
        return 0;
    if (meanings[at[1]])
        return 2;
    if (at[1] != 'u' || end - at < UNIT_SIZE)
        return 0;
    return isxdigit(at[2]) && isxdigit(at[3]) && isxdigit(at[4]) && isxdigit(at[5]) ? UNIT_SIZE : 0;
}

size_t escape_measure(struct bytes text, bool *escaped)
{
    const uint8_t *at = text.data;
    const uint8_t *end = at + text.size;

    while (at < end) {
        while (starts_with_plain_block(at, end))
            at += BLOCK_SIZE;
        for (const uint8_t *stop = block_end(at, end); at < stop;) {
            size_t length = letters[*at] ? escape_length(at, end) : 1;

            if (length == 0)
                return (size_t)(at - text.data);
            if (length > 1)
                *escaped = true;
            at += length;
        }
    }
    return text.size;
}

static uint32_t read_unit(const uint8_t *escape)
{
    uint32_t unit = 0;

    for (size_t i = 2; i < UNIT_SIZE; i++)
        unit = unit << 4 | (uint32_t)((escape[i] & 15) + (escape[i] > '9' ? 9 : 0));
    return unit;
}

static uint8_t *put_character(uint32_t code, uint8_t *out)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    *out++ = (uint8_t)(leads[following] | code >> 6 * following);
    while (following-- > 0)
        *out++ = (uint8_t)(0x80 | (code >> 6 * following & 63));
    return out;
}

/* Reads one \u escape, or a surrogate pair of them. Returns its length, or 0 for half a pair. */
static size_t read_character(const uint8_t *at, const uint8_t *end, uint32_t *code)
{
    *code = read_unit(at);
    if ((*code & 0xf800) != 0xd800)
        return UNIT_SIZE;
    at += UNIT_SIZE;
    if (*code >= 0xdc00 || at == end || escape_length(at, end) != UNIT_SIZE)
        return 0;

    uint32_t low = read_unit(at);

    *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
    return (low & 0xfc00) == 0xdc00 ? (size_t)2 * UNIT_SIZE : 0;
}

bool escape_decode(struct bytes text, uint8_t *out, size_t *out_size)
{
    const uint8_t *at = text.data;
    const uint8_t *end = at + text.size;
    const uint8_t *start = out;

    while (at < end) {
        for (; starts_with_plain_block(at, end); at += BLOCK_SIZE, out += BLOCK_SIZE)
            memcpy(out, at, BLOCK_SIZE);
        for (const uint8_t *stop = block_end(at, end); at < stop;) {
            if (at[0] != '\\') {
                *out++ = *at++;
            } else if (at[1] != 'u') {
                *out++ = meanings[at[1]];
                at += 2;
            } else {
                uint32_t code;
                size_t length = read_character(at, end, &code);

                if (length == 0)
                    return false;
                out = put_character(code, out);
                at += length;
            }
        }
    }
    *out_size = (size_t)(out - start);
    return true;
}
