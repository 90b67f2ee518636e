/*
 * Takes apart a stream that carries both stdout and stderr. Each piece is behind a header: the
 * stream's number, three zeros, and the size in four bytes, big-endian. Nothing here allocates.
 */
#pragma once

#include "protocol/buffer.h"

#define DEMUX_HEADER_SIZE 8

/* All zeros is the start of a stream. */
struct demux {
    uint8_t header[DEMUX_HEADER_SIZE];
    size_t header_size;
    uint32_t remaining;
};

enum demux_result {
    DEMUX_MORE, /* the input is used up */
    DEMUX_STDOUT,
    DEMUX_STDERR,
    DEMUX_INVALID, /* and so is all that follows */
};

/* Splits the next bytes of one stream off `input`. `piece` points into it, and is never empty. */
enum demux_result demux_next(struct demux *demux, struct bytes *input, struct bytes *piece);
