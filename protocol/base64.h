/* Base64, as RFC 4648 has it: padded, with no line breaks. Nothing here allocates. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

size_t base64_encoded_size(size_t size);

/* Writes base64_encoded_size(size) characters, and no NUL. Returns that count. */
size_t base64_encode(const uint8_t *data, size_t size, char *out);

/* The room that base64_decode() needs for `size` characters. */
size_t base64_decoded_bound(size_t size);

/* False unless `text` is exactly what base64_encode() would write. `out` may be `text` itself. */
bool base64_decode(const char *text, size_t size, uint8_t *out, size_t *out_size);
