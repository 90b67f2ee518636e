/* The engine's reply to an attach: its head, and the two streams behind it. */
#include "daemon/backend/docker/api/reply.h"
#include "daemon/net/demux.h"
#include "tests/fuzz/harness.h"

struct streams {
    struct buffer output;
    struct buffer errors;
    bool invalid;
};

static void streams_clear(struct streams *streams)
{
    buffer_clear(&streams->output);
    buffer_clear(&streams->errors);
}

/* The format, read in the plainest way, with all of the input at hand. */
static void read_whole(struct bytes input, struct streams *streams)
{
    while (input.size >= DEMUX_HEADER_SIZE) {
        const uint8_t *header = bytes_take(&input, DEMUX_HEADER_SIZE).data;
        size_t size = 0;

        streams->invalid = header[0] < 1 || header[0] > 3 || header[1] || header[2] || header[3];
        if (streams->invalid)
            return;
        for (size_t i = 4; i < DEMUX_HEADER_SIZE; i++)
            size = size << 8 | header[i];

        struct bytes piece = bytes_take(&input, size);

        buffer_append(header[0] == 1 ? &streams->output : &streams->errors, piece.data, piece.size);
    }
}

static void read_piece(struct demux *demux, struct bytes input, struct streams *streams)
{
    enum demux_result result;
    struct bytes piece;

    while ((result = demux_next(demux, &input, &piece)) == DEMUX_STDOUT || result == DEMUX_STDERR) {
        REQUIRE(piece.size > 0 && !streams->invalid);
        buffer_append(result == DEMUX_STDOUT ? &streams->output : &streams->errors, piece.data,
                      piece.size);
    }
    streams->invalid |= result == DEMUX_INVALID;
    REQUIRE(streams->invalid || input.size == 0);
}

static void check_streams(struct bytes input)
{
    __attribute__((cleanup(streams_clear))) struct streams whole = {0}, split = {0};
    struct pieces pieces = harness_cut(input);
    struct demux demux = {0};

    read_whole(input, &whole);
    for (struct bytes piece; harness_next_piece(&pieces, &piece);)
        read_piece(&demux, piece, &split);
    REQUIRE(whole.invalid == split.invalid);
    REQUIRE(harness_same_bytes(buffer_bytes(&whole.output), buffer_bytes(&split.output)));
    REQUIRE(harness_same_bytes(buffer_bytes(&whole.errors), buffer_bytes(&split.errors)));
}

/* Once a head is whole, it stays the same however much more has arrived. */
static void check_split_head(struct bytes input, const struct reply_head *whole)
{
    AUTO_BUFFER struct buffer arrived = {0};
    struct pieces pieces = harness_cut(input);
    bool found = false;

    for (struct bytes piece; harness_next_piece(&pieces, &piece);) {
        struct reply_head head;

        buffer_append(&arrived, piece.data, piece.size);
        if (!reply_split_head(buffer_bytes(&arrived), &head)) {
            REQUIRE(!found);
            continue;
        }
        found = true;
        REQUIRE(whole && head.status == whole->status);
        REQUIRE(arrived.size - head.rest.size == input.size - whole->rest.size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {data, size};
    struct reply_head head;
    bool found = reply_split_head(input, &head);

    check_split_head(input, found ? &head : NULL);
    check_streams(found ? head.rest : input);
    if (found && head.status) {
        AUTO_ERROR struct error *refusal = reply_refusal(head.status, head.rest);

        if (refusal || head.status >= REPLY_BAD_REQUEST)
            harness_check_error(refusal, ERROR_ENGINE_ERROR);
    }
    return 0;
}
