#include "daemon/net/demux.h"

#include <stdbool.h>
#include <string.h>

enum {
    STREAM_STDOUT = 1,
    STREAM_ENGINE_ERROR = 3,
};

static bool header_is_valid(const uint8_t *header)
{
    return header[0] >= STREAM_STDOUT && header[0] <= STREAM_ENGINE_ERROR && header[1] == 0 &&
           header[2] == 0 && header[3] == 0;
}

static uint32_t header_piece_size(const uint8_t *header)
{
    return (uint32_t)header[4] << 24 | (uint32_t)header[5] << 16 | (uint32_t)header[6] << 8 |
           header[7];
}

enum demux_result demux_next(struct demux *demux, struct bytes *input, struct bytes *piece)
{
    while (demux->remaining == 0 && input->size > 0) {
        struct bytes part = bytes_take(input, DEMUX_HEADER_SIZE - demux->header_size);

        memcpy(demux->header + demux->header_size, part.data, part.size);
        demux->header_size += part.size;
        if (demux->header_size < DEMUX_HEADER_SIZE)
            break;
        if (!header_is_valid(demux->header))
            return DEMUX_INVALID;
        demux->header_size = 0;
        demux->remaining = header_piece_size(demux->header);
    }
    if (input->size == 0)
        return DEMUX_MORE;
    *piece = bytes_take(input, demux->remaining);
    demux->remaining -= (uint32_t)piece->size;
    return demux->header[0] == STREAM_STDOUT ? DEMUX_STDOUT : DEMUX_STDERR;
}
