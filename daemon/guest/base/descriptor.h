/* Complete reads and writes on blocking descriptors. Each sets errno on failure. */
#pragma once

#include <stdbool.h>

#include "protocol/buffer.h"

bool descriptor_write_all(int fd, struct bytes data);

/* Appends up to the end of the file. More than `limit` bytes in `content` is EFBIG. */
bool descriptor_read_all(int fd, size_t limit, struct buffer *content);

/* A new file in memory that holds `content`, or -1. */
int descriptor_in_memory(struct bytes content);
