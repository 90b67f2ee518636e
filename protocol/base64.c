#include "protocol/base64.h"

#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

#define NO 0x80

/* clang-format off */
static const uint8_t digit_values[256] = {
    NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO,
    NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO,
    NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, 62, NO, NO, NO, 63,
    52, 53, 54, 55, 56, 57, 58, 59, 60, 61, NO, NO, NO, NO, NO, NO,
    NO,  0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14,
    15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, NO, NO, NO, NO, NO,
    NO, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40,
    41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, NO, NO, NO, NO, NO,
    NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO,
    NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO,
    NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO,
    NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO,
    NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO,
    NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO,
    NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO,
    NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO,
};
/* clang-format on */

size_t base64_encoded_size(size_t size)
{
    return (size + 2) / 3 * 4;
}

static inline void encode_group(const uint8_t *data, char *out)
{
    uint32_t bits = (uint32_t)data[0] << 16 | (uint32_t)data[1] << 8 | data[2];

    out[0] = alphabet[bits >> 18];
    out[1] = alphabet[bits >> 12 & 63];
    out[2] = alphabet[bits >> 6 & 63];
    out[3] = alphabet[bits & 63];
}

size_t base64_encode(const uint8_t *data, size_t size, char *out)
{
    size_t left = size;

    for (; left >= 3; left -= 3, data += 3, out += 4)
        encode_group(data, out);
    if (left > 0) {
        uint8_t last[3] = {data[0], left == 2 ? data[1] : 0, 0};

        encode_group(last, out);
        memset(out + left + 1, '=', 3 - left);
    }
    return base64_encoded_size(size);
}

size_t base64_decoded_bound(size_t size)
{
    return size / 4 * 3;
}

/* The result has the bit NO if a character is not a digit. */
static inline uint32_t decode_group(const char *text, uint8_t *out)
{
    uint32_t first = digit_values[(uint8_t)text[0]];
    uint32_t second = digit_values[(uint8_t)text[1]];
    uint32_t third = digit_values[(uint8_t)text[2]];
    uint32_t fourth = digit_values[(uint8_t)text[3]];
    uint32_t bits = first << 18 | second << 12 | third << 6 | fourth;

    out[0] = (uint8_t)(bits >> 16);
    out[1] = (uint8_t)(bits >> 8);
    out[2] = (uint8_t)bits;
    return first | second | third | fourth;
}

/* Returns how many bytes the last four characters hold, or 0 if they are not valid. */
static size_t decode_last_group(const char *text, uint8_t *out)
{
    char group[4] = {text[0], text[1], text[2], text[3]};
    size_t size = 3;

    while (size > 1 && group[size] == '=')
        group[size--] = alphabet[0];
    if (decode_group(group, out) & NO)
        return 0;
    return size == 3 || out[size] == 0 ? size : 0;
}

bool base64_decode(const char *text, size_t size, uint8_t *out, size_t *out_size)
{
    uint32_t seen = 0;
    size_t written = 0;

    *out_size = 0;
    if (size == 0 || size % 4 != 0)
        return size == 0;
    for (; size > 4; size -= 4, text += 4, written += 3)
        seen |= decode_group(text, out + written);

    size_t last = decode_last_group(text, out + written);

    if (last == 0 || seen & NO)
        return false;
    *out_size = written + last;
    return true;
}
