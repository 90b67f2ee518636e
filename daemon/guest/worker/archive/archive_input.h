/* A tar archive, as it comes through a pipe. A failure is a fault of the reader's, or else errno.
 */
#pragma once

#include "protocol/tar_reader.h"

struct archive_input {
    int pipe;
    struct tar_reader *reader;
    uint8_t *room;
    struct bytes unread;
    bool is_whole; /* it has ended, as an archive should */
    struct buffer gathered;
};

struct archive_input archive_input_open(int pipe);
void archive_input_close(struct archive_input *input);

/* NULL at the end, or on failure. All of the last entry's content must have been taken. */
const struct tar_entry *archive_input_next_entry(struct archive_input *input);

/* The next piece of the entry's content, or all of it. Either is lent until the next call. */
bool archive_input_next_piece(struct archive_input *input, struct bytes *piece);
bool archive_input_gather(struct archive_input *input, struct bytes *content);
