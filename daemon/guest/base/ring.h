/* A ring buffer, which keeps the last bytes written. All zeros is a ring with no memory. */
#pragma once

#include "protocol/buffer.h"

struct ring {
    uint8_t *data;
    size_t capacity;
    size_t start;
    size_t size;
};

/*
 * Takes up to `wanted` bytes from `budget`, and returns how many, for the owner to give back. A
 * small ring is granted even past the budget.
 */
size_t ring_init_within(struct ring *ring, size_t wanted, size_t *budget);
void ring_clear(struct ring *ring);

/* Where the next bytes go, and how many fit there. They take the place of the oldest. */
uint8_t *ring_reserve(struct ring *ring, size_t *room);
void ring_commit(struct ring *ring, size_t size);

/* Removes up to `size` of the oldest bytes, which stay valid until the next change. */
struct bytes ring_take(struct ring *ring, size_t size);

/* Copies `size` bytes, from `skip` after the oldest. */
void ring_copy(const struct ring *ring, size_t skip, uint8_t *into, size_t size);

/* `capacity` is at least its size. */
void ring_resize(struct ring *ring, size_t capacity);
