/* Appends the parts of a tar archive to a buffer, which its owner may empty at any time. */
#pragma once

#include "protocol/buffer.h"
#include "protocol/tar_format.h"

/* A file's content must follow, and then its padding. A folder's name gets its slash here. */
void tar_writer_add_entry(struct buffer *archive, const struct tar_entry *entry);
void tar_writer_add_padding(struct buffer *archive, uint64_t content_size);

/* Says that the entries after it have no times. At least one must follow. */
void tar_writer_omit_times(struct buffer *archive);

void tar_writer_end(struct buffer *archive);
