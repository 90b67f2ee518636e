#include "daemon/rpc/payload.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "daemon/rpc/message/bulk.h"

/* Memory is taken as bytes come, so that a `size` alone costs little. */
#define READ_SIZE ((size_t)256 << 10)

struct payload {
    struct quota *quota;
    struct evbuffer *bytes;
    size_t missing;
    size_t charged;
    struct error *error; /* once it is set, bytes are skipped */
};

struct payload *payload_new(struct quota *quota, size_t size)
{
    struct payload *payload = xmalloc(sizeof(*payload));

    *payload = (struct payload){quota, xcheck(evbuffer_new()), size};
    return payload;
}

void payload_free(struct payload *payload)
{
    if (!payload)
        return;
    quota_charge(payload->quota, &payload->charged, 0);
    evbuffer_free(payload->bytes);
    error_free(payload->error);
    free(payload);
}

size_t payload_missing(const struct payload *payload)
{
    return payload ? payload->missing : 0;
}

/* Waiting for room instead could deadlock: all of it may be held by other unfinished requests. */
static void count(struct payload *payload, size_t arrived)
{
    size_t held = evbuffer_get_length(payload->bytes);

    payload->missing -= arrived;
    if (!payload->error)
        payload->error = quota_check_room(payload->quota, held);
    if (payload->error)
        evbuffer_drain(payload->bytes, held);
    quota_charge(payload->quota, &payload->charged, evbuffer_get_length(payload->bytes));
}

void payload_add(struct payload *payload, struct bytes bytes)
{
    if (bytes.size == 0)
        return;
    evbuffer_add(payload->bytes, bytes.data, bytes.size);
    count(payload, bytes.size);
}

ssize_t payload_receive(struct payload *payload, int fd)
{
    size_t size = MIN(payload->missing, READ_SIZE);
    struct evbuffer_iovec room[2] = {0};
    int rooms = evbuffer_reserve_space(payload->bytes, (ev_ssize_t)size, room, COUNT_OF(room));

    xcheck(room[0].iov_base);
    room[0].iov_len = MIN(room[0].iov_len, size);
    room[1].iov_len = size - room[0].iov_len;

    ssize_t received = readv(fd, room, rooms);

    if (received <= 0)
        return received;
    room[0].iov_len = MIN(room[0].iov_len, (size_t)received);
    room[1].iov_len = (size_t)received - room[0].iov_len;
    evbuffer_commit_space(payload->bytes, room, room[1].iov_len > 0 ? 2 : 1);
    count(payload, (size_t)received);
    return received;
}

void payload_cut(struct payload *payload)
{
    if (!payload->error)
        payload->error =
            error_param(ERROR_INVALID_PARAMS, "size",
                        "the connection was closed with %zu of the bytes of `size` still to come",
                        payload->missing);
    count(payload, payload->missing);
}

struct error *payload_take_error(struct payload *payload)
{
    return TAKE(payload->error);
}

void payload_move(struct payload *payload, struct evbuffer *out)
{
    bulk_move(out, payload->bytes);
    quota_charge(payload->quota, &payload->charged, 0);
}
