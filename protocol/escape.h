/* The inside of a JSON string, at the speed that bulk bytes need. Nothing here allocates. */
#pragma once

#include <stdbool.h>

#include "protocol/buffer.h"

/* With this much room, escape_encode() always takes something. */
#define ESCAPE_LEAST_ROOM 96

/*
 * Takes from `text` what surely fits in `room` and writes it escaped, with U+FFFD for each invalid
 * sequence. It never stops inside a character. Returns the size written.
 */
size_t escape_encode(struct bytes *text, uint8_t *out, size_t room);

/*
 * The length of `text` up to its first closing quote, control character or bad escape. Sets
 * `*escaped` if there is an escape before that.
 */
size_t escape_measure(struct bytes text, bool *escaped);

/*
 * Decodes text that escape_measure() accepted whole, into at most `text.size` bytes. False if it
 * has half of a surrogate pair, which stands for no character.
 */
bool escape_decode(struct bytes text, uint8_t *out, size_t *out_size);
