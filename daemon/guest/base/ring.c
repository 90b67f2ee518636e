#include "daemon/guest/base/ring.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "protocol/memory.h"

/* Also the least that a flood is read by. */
#define SMALLEST_RING ((size_t)64 << 10)

size_t ring_init_within(struct ring *ring, size_t wanted, size_t *budget)
{
    size_t charge = MIN(wanted, *budget);
    size_t capacity = MAX(charge, SMALLEST_RING);

    *budget -= charge;
    *ring = (struct ring){xmalloc(capacity), capacity};
    return charge;
}

void ring_clear(struct ring *ring)
{
    free(ring->data);
    *ring = (struct ring){0};
}

uint8_t *ring_reserve(struct ring *ring, size_t *room)
{
    size_t end = (ring->start + ring->size) % ring->capacity;

    *room = ring->capacity - end;
    return ring->data + end;
}

void ring_commit(struct ring *ring, size_t size)
{
    ring->size += size;
    if (ring->size > ring->capacity) {
        ring->start = (ring->start + ring->size) % ring->capacity;
        ring->size = ring->capacity;
    }
}

struct bytes ring_take(struct ring *ring, size_t size)
{
    struct bytes oldest = {ring->data + ring->start,
                           MIN(size, MIN(ring->size, ring->capacity - ring->start))};

    ring->start = (ring->start + oldest.size) % ring->capacity;
    ring->size -= oldest.size;
    return oldest;
}

void ring_copy(const struct ring *ring, size_t skip, uint8_t *into, size_t size)
{
    if (size == 0)
        return;

    size_t start = (ring->start + skip) % ring->capacity;
    size_t first = MIN(size, ring->capacity - start);
    memcpy(into, ring->data + start, first);
    memcpy(into + first, ring->data, size - first);
}

void ring_resize(struct ring *ring, size_t capacity)
{
    struct ring resized = {xmalloc(MAX(capacity, 1)), capacity, .size = ring->size};

    ring_copy(ring, 0, resized.data, resized.size);
    ring_clear(ring);
    *ring = resized;
}
