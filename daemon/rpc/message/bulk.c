#include "daemon/rpc/message/bulk.h"

#include "protocol/memory.h"

/* A block that is moved takes at least 1 KiB, while the bounds count only the bytes in it. */
#define SMALLEST_MOVE 4096

void bulk_move(struct evbuffer *to, struct evbuffer *from)
{
    size_t size = evbuffer_get_length(from);

    if (size >= SMALLEST_MOVE) {
        evbuffer_add_buffer(to, from);
    } else if (size > 0) {
        evbuffer_add(to, xcheck(evbuffer_pullup(from, -1)), size);
        evbuffer_drain(from, size);
    }
}
