/* Bytes that are added at the back and taken from the front. Its growth may fail. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

/* All zeros is an empty queue. Its bytes are those from `start` up to `end`. */
struct sandboxd_queue {
    char *data;
    size_t start;
    size_t end;
    size_t capacity;
};

size_t sandboxd_queue_size(const struct sandboxd_queue *queue);

/* Room for `size` more bytes, or NULL. The caller adds what it used to `end`. */
char *sandboxd_queue_reserve(struct sandboxd_queue *queue, size_t size);
bool sandboxd_queue_append(struct sandboxd_queue *queue, const char *data, size_t size);

/* Frees the memory, and leaves an empty queue. */
void sandboxd_queue_clear(struct sandboxd_queue *queue);

#pragma GCC visibility pop
