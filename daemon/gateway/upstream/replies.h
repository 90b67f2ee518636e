/* Splits what the daemon sends into lines, and the raw bytes behind some of them. Pure. */
#pragma once

#include "protocol/buffer.h"

/* A line up to this size comes in one piece. */
#define REPLIES_PIECE_SIZE ((size_t)1 << 20)

enum reply_kind {
    REPLY_ANSWER, /* or a batch of them */
    REPLY_NOTIFICATION,
    REPLY_RAW,
};

struct reply_piece {
    enum reply_kind kind;
    struct bytes bytes; /* without the newline */
    bool is_last;
    uint64_t raw_size; /* of all the raw bytes that this is part of, or that follow this line */
};

/* All zeros at first. */
struct replies {
    struct buffer line;
    enum reply_kind kind;
    bool is_within_line; /* whose first piece has been taken */
    bool has_lent_line;
    uint64_t raw_size;
    uint64_t raw_left;
};

/* Takes from `input`, and is false once that is used up. `*piece` lasts until the next call. */
bool replies_next(struct replies *replies, struct bytes *input, struct reply_piece *piece);

void replies_clear(struct replies *replies);
