#include "daemon/gateway/e2b/envd/envelope.h"

#include <arpa/inet.h>
#include <string.h>

void envelope_put_head(uint8_t head[ENVELOPE_HEAD_SIZE], uint8_t flags, size_t size)
{
    uint32_t length = htonl((uint32_t)size);

    head[0] = flags;
    memcpy(head + 1, &length, sizeof(length));
}

struct error *envelope_size_error(void)
{
    return error_new(ERROR_TOO_LARGE, "a message is over %zu MiB; send it in pieces, or as a file",
                     ENVELOPE_MAX_MESSAGE_SIZE >> 20);
}

struct error *envelope_take(struct bytes *input, struct bytes *message)
{
    uint32_t length;

    *message = (struct bytes){0};
    if (input->size < ENVELOPE_HEAD_SIZE)
        return NULL;
    if (input->data[0] != 0)
        return error_new(
            ERROR_INVALID_REQUEST,
            "a message of a stream must start with a zero byte, and not be compressed");
    memcpy(&length, input->data + 1, sizeof(length));
    length = ntohl(length);
    if (length > ENVELOPE_MAX_MESSAGE_SIZE)
        return envelope_size_error();
    if (input->size - ENVELOPE_HEAD_SIZE >= length) {
        bytes_take(input, ENVELOPE_HEAD_SIZE);
        *message = bytes_take(input, length);
    }
    return NULL;
}
