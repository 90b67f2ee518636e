#include "client/lib/queue.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t sandboxd_queue_size(const struct sandboxd_queue *queue)
{
    return queue->end - queue->start;
}

/* Moves the bytes to the front, once that costs no more than taking the earlier ones did. */
static void compact(struct sandboxd_queue *queue)
{
    size_t size = sandboxd_queue_size(queue);
    if (queue->start == 0 || queue->start < size)
        return;
    memcpy(queue->data, queue->data + queue->start, size);
    queue->start = 0;
    queue->end = size;
}

char *sandboxd_queue_reserve(struct sandboxd_queue *queue, size_t size)
{
    compact(queue);
    if (queue->data && size <= queue->capacity - queue->end)
        return queue->data + queue->end;
    if (size >= SIZE_MAX / 2 - queue->end)
        return NULL;

    size_t capacity = 2 * (queue->end + size) + 1;
    char *data = realloc(queue->data, capacity);
    if (!data)
        return NULL;
    queue->data = data;
    queue->capacity = capacity;
    return data + queue->end;
}

bool sandboxd_queue_append(struct sandboxd_queue *queue, const char *data, size_t size)
{
    char *room = sandboxd_queue_reserve(queue, size);
    if (!room)
        return false;
    memcpy(room, data, size);
    queue->end += size;
    return true;
}

void sandboxd_queue_clear(struct sandboxd_queue *queue)
{
    free(queue->data);
    *queue = (struct sandboxd_queue){0};
}
