/* What the gateway parses itself: a client's requests, and the daemon's lines and raw bytes. */
#include <string.h>

#include "daemon/gateway/upstream/replies.h"
#include "daemon/gateway/upstream/requests.h"
#include "tests/fuzz/harness.h"

/* Whatever a body holds, the daemon gets one line, which means what the body meant. */
static void check_request(struct bytes text)
{
    AUTO_BUFFER struct buffer flat = {0};
    struct requests_outline outline, flat_outline;

    if (text.size == 0)
        return;
    buffer_append(&flat, text.data, text.size);
    requests_flatten(flat.data, flat.size);
    REQUIRE(!memchr(flat.data, '\n', flat.size));

    AUTO_ERROR struct error *error = requests_outline(text, &outline);
    AUTO_ERROR struct error *flat_error = requests_outline(buffer_bytes(&flat), &flat_outline);

    REQUIRE(!error == !flat_error);
    REQUIRE(outline.is_self_contained == flat_outline.is_self_contained);
    REQUIRE(outline.streams == flat_outline.streams);
    REQUIRE(requests_raw_size(text, "input") == requests_raw_size(buffer_bytes(&flat), "input"));
    REQUIRE(!outline.is_self_contained || requests_raw_size(text, "input") == 0);
    if (error)
        harness_check_error(error, ERROR_PARSE_ERROR);
}

struct transcript {
    struct replies replies;
    struct buffer bytes; /* the input, put together again */
    struct buffer kinds; /* of each line, and each run of raw bytes */
};

static void read_replies(struct transcript *transcript, struct bytes input)
{
    for (struct reply_piece piece; replies_next(&transcript->replies, &input, &piece);) {
        if (piece.bytes.size > 0)
            buffer_append(&transcript->bytes, piece.bytes.data, piece.bytes.size);
        if (piece.is_last && piece.kind != REPLY_RAW)
            buffer_append(&transcript->bytes, "\n", 1);
        if (piece.is_last)
            buffer_append(&transcript->kinds, &piece.kind, sizeof(piece.kind));
    }
}

static void clear_transcript(struct transcript *transcript)
{
    replies_clear(&transcript->replies);
    buffer_clear(&transcript->bytes);
    buffer_clear(&transcript->kinds);
}

/* Any split gives the same messages, and no byte is lost or made up. */
static void check_replies(struct bytes input)
{
    struct pieces pieces = harness_cut(input);
    struct transcript whole = {0}, split = {0};

    read_replies(&whole, input);
    for (struct bytes piece; harness_next_piece(&pieces, &piece);)
        read_replies(&split, piece);
    REQUIRE(harness_same_bytes(buffer_bytes(&whole.kinds), buffer_bytes(&split.kinds)));
    REQUIRE(harness_same_bytes(bytes_take(&input, split.bytes.size), buffer_bytes(&split.bytes)));
    REQUIRE(harness_same_bytes(input, buffer_bytes(&split.replies.line)));
    clear_transcript(&whole);
    clear_transcript(&split);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_request((struct bytes){data, size});
    check_replies((struct bytes){data, size});
    return 0;
}
