#include "daemon/gateway/e2b/envd/gunzip.h"

#include <stdlib.h>
#include <zlib.h>

#define PIECE_SIZE ((size_t)64 << 10)
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

struct gunzip {
    z_stream stream;
    struct buffer input;
    bool is_whole;
    uint8_t piece[PIECE_SIZE];
};

struct gunzip *gunzip_new(void)
{
    struct gunzip *gunzip = xcalloc(1, sizeof(*gunzip));

    return xcheck(inflateInit2(&gunzip->stream, GZIP_WINDOW_BITS) == Z_OK ? gunzip : NULL);
}

void gunzip_free(struct gunzip *gunzip)
{
    if (!gunzip)
        return;
    inflateEnd(&gunzip->stream);
    buffer_clear(&gunzip->input);
    free(gunzip);
}

void gunzip_feed(struct gunzip *gunzip, struct bytes input)
{
    gunzip->input.size = 0;
    buffer_append(&gunzip->input, input.data, input.size);
    gunzip->stream.next_in = gunzip->input.data;
    gunzip->stream.avail_in = (unsigned)input.size;
}

struct error *gunzip_next(struct gunzip *gunzip, struct bytes *piece)
{
    z_stream *stream = &gunzip->stream;

    stream->next_out = gunzip->piece;
    stream->avail_out = PIECE_SIZE;
    do {
        /* Several members, one after another, are one file. */
        if (gunzip->is_whole && stream->avail_in > 0)
            inflateReset(stream);

        int status = inflate(stream, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return error_new(ERROR_INVALID_REQUEST, "the request's body is not sound gzip");
        gunzip->is_whole = status == Z_STREAM_END;
    } while (stream->avail_in > 0 && stream->avail_out > 0);
    *piece = (struct bytes){gunzip->piece, PIECE_SIZE - stream->avail_out};
    return NULL;
}

bool gunzip_is_whole(const struct gunzip *gunzip)
{
    return gunzip->is_whole;
}
